/* netlink.h: one request to the kernel, and its answer. */
#pragma once

#include <libmnl/libmnl.h>

#include "lib/base/macro.h"

/* Of a request, which an error repeats, and so of a reply. */
#define NETLINK_SIZE_MAX (16 * KIB)

/* The first reply is the first error, or else the one acknowledgement that was asked for. */
int netlink_perform(struct mnl_socket *netlink, const void *request, size_t size);
