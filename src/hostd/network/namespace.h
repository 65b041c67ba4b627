/* namespace.h: a sandbox's network namespace: one tap, and no other link. */
#pragma once

#include "hostd/host.h"

/* Moves this process into a new namespace, and returns its tap, open. A persistent tap outlives the
 * descriptor, for a VMM that opens it by name. */
int network_enter_new(uid_t owner, bool persistent);

/* An unconnected TCP socket in the VMM's namespace, where the guest is all that it can reach. */
int network_open_socket(const Host *host, int vmm_pidfd);

/* Where the guest's traffic arrives, and what answers its datagrams. See lib/egress/gateway.h. */
typedef struct GuestSockets {
        int tcp, udp, raw;
} GuestSockets;

#define GUEST_SOCKETS_INIT { -EBADF, -EBADF, -EBADF }
void guest_sockets_done(GuestSockets *sockets);

/* Also puts the rules and the route in place that lead to them. */
int network_open_guest_sockets(const Host *host, int vmm_pidfd, GuestSockets *ret);

/* Puts the rules for all gateways into the node's namespace. */
int network_guard_node(const Host *host);
