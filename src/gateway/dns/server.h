/* server.h: the guest's resolver, which answers at whatever address the guest asks. */
#pragma once

#include "gateway/tcp/flow.h"

/* Appends the response to a query, or fails if the query is malformed. It must run in a task, unless the
 * rules keep the query from going upstream. */
int dns_answer(Gateway *gateway, const void *query, size_t size, bool is_datagram, Buffer *out);

/* Serves a flow to port 53, in its task. */
int dns_serve(Flow *flow);
