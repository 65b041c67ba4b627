/* peer.h: the network address that a connection came from, for limits on callers who have shown no key.
 *
 * space-ingress passes the address on as the name of its own end of the Unix socket, so the stream carries
 * nothing but the client's bytes and no client can claim another address. */
#pragma once

#include "lib/base/text.h"

/* An IPv4 address, or the /64 network of an IPv6 address, since one machine can use all of that. On a Unix
 * socket it is what the other end gave to peer_pass_on(). Otherwise it is "unknown". */
Name peer_address(int fd);

/* Call this on a Unix socket before it connects. */
int peer_pass_on(int fd, const Name *address);
