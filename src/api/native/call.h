/* call.h: what every handler of the native API uses to read its request and to answer it. */
#pragma once

#include "api/proxy/ports.h"
#include "api/router/call.h"
#include "api/router/error.h"
#include "api/router/id.h"

/* Answers with the route's status. Consumes the body; NULL is taken for a lack of memory. */
int call_reply(Call *call, json_t *body);
int call_reply_ok(Call *call);

/* Leaves the value alone if the query has no such parameter. */
int call_query_switch(Call *call, const char *name, bool *value);
