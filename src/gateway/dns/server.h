/* server.h: the guest's only resolver, whichever address it asks. */
#pragma once

#include "gateway/tcp/flow.h"

/* Appends the response to a query, or fails if it deserves none. It needs a task only to ask upstream. */
int dns_answer(Gateway *gateway, const void *query, size_t size, bool is_datagram, Buffer *out);

/* Serves a flow to port 53, in its task. */
int dns_serve(Flow *flow);
