/* netlink.h: netlink requests, and the two nftables rule sets that are sent with them. */
#pragma once

#include <libmnl/libmnl.h>
#include <sys/types.h>

#include "lib/base/macro.h"

/* netlink.c */

/* The largest request. It also bounds a reply, since an error repeats the request. */
#define NETLINK_SIZE_MAX (16 * KIB)

/* Sends the request and reads one reply, which is the first error or else the only acknowledgement that was
 * asked for. */
int netlink_perform(struct mnl_socket *netlink, const void *request, size_t size);

/* filter.c */

/* Installs the rules of a sandbox's namespace, unless they are there. They drop what does not come from the
 * guest's own addresses, and redirect all TCP and UDP to the gateway's sockets. While there are no such
 * sockets, they drop that too. */
int filter_guest(struct mnl_socket *netfilter);

/* Installs the rules of the node's namespace, unless they are there. They bar this range of UIDs and
 * space-webhooks from the node itself, from metadata services and from IPv6, even if a gateway is
 * compromised. DNS passes, since the node's resolver may be at such an address. */
int filter_gateways(struct mnl_socket *netfilter, uid_t first, uid_t last);
