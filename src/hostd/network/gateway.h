/* gateway.h: starting a machine's gateway: in the node's network, under a UID and a cgroup of its own, and in
 * a root that holds only /usr, the trusted CAs and the socket of space-egress. */
#pragma once

#include "hostd/network/namespace.h"

/* Returns its pidfd, without waiting for it to run. */
int gateway_start(const Host *host, const char *machine, const GuestSockets *sockets, int vmm_pidfd);
