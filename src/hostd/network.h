/* network.h: a sandbox's network namespace: one tap, and no other link. */
#pragma once

#include "hostd/host.h"

/* Moves this process into a new namespace, and returns its tap, open. A persistent tap outlives the
 * descriptor, for a VMM that opens it by name. */
int network_enter_new(uid_t owner, bool persistent);

/* An unconnected TCP socket in the VMM's namespace, where the guest is all that it can reach. */
int network_open_socket(const Host *host, int vmm_pidfd);
