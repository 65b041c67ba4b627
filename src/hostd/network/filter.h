/* filter.h: the two nftables rule sets around a gateway. Each takes a netfilter socket in the namespace that
 * it is for, and leaves a table that is there already alone. */
#pragma once

#include <libmnl/libmnl.h>
#include <sys/types.h>

/* In a sandbox's namespace: drops what does not come from the guest's own addresses, and hands all TCP and
 * UDP to the gateway's sockets. With none there, it drops those too. */
int filter_guest(struct mnl_socket *netfilter);

/* In the node's: bars these UIDs and space-webhooks from the node itself, from metadata services and from
 * IPv6, whatever a gateway thinks. DNS passes, since the node's resolver may be at such an address. */
int filter_gateways(struct mnl_socket *netfilter, uid_t first, uid_t last);
