/* network.h: how a sandbox's packets reach its gateway, and nothing else.
 *
 * Each VMM lives in a network namespace whose only link is the guest's tap, so there is no route out.
 * nftables there redirects all of the guest's TCP and UDP (with tproxy) to two transparent sockets. The
 * gateway runs in the node's namespace but inherits those sockets, and that makes it the only bridge between
 * the two. */
#pragma once

#include "hostd/host.h"

/* namespace.c */

/* Moves this process into a new namespace, and returns its tap, open. A persistent tap outlives the
 * descriptor, for a VMM that opens it by name. */
int network_enter_new(uid_t owner, bool persistent);

/* Returns an unconnected TCP socket in the VMM's namespace, from which only the guest can be reached. */
int network_open_socket(const Host *host, int vmm_pidfd);

/* The sockets in a sandbox's namespace. The guest's traffic arrives at tcp and udp, and raw sends it
 * datagrams from any address. lib/egress/gateway.h says how a gateway inherits them. */
typedef struct GuestSockets {
        int tcp, udp, raw;
} GuestSockets;

#define GUEST_SOCKETS_INIT { -EBADF, -EBADF, -EBADF }
void guest_sockets_done(GuestSockets *sockets);

/* Opens the sockets, and installs the nftables rules and the route that lead to them. */
int network_open_guest_sockets(const Host *host, int vmm_pidfd, GuestSockets *ret);

/* Puts the rules for all gateways into the node's namespace. */
int network_guard_node(const Host *host);

/* tproxy.c */

/* Finds the VMs and the gateways of an earlier space-hostd. */
int tproxy_adopt_all(Host *host);

/* Starts watching a machine's sockets. Call it before the guest runs. */
int tproxy_open(Host *host, const char *machine, int vmm_pidfd);

/* Waits for the gateway to hand over its log records, and removes its cgroup. Call it after the VMM has
 * exited. */
int tproxy_remove(Host *host, const char *machine);

/* Lists the gateways that run, each with its machine and UID. The filter may name either. */
json_t *tproxy_list_gateways(const Host *host, const json_t *filter);

/* gateway.c */

/* Starts a machine's gateway and returns its pidfd, without waiting for it to run. */
int gateway_start(const Host *host, const char *machine, const GuestSockets *sockets, int vmm_pidfd);
