/* call.h: one request to the native API, as its handler sees it: authenticated, with its IDs and body
 * checked. */
#pragma once

#include "api/router/call.h"

/* Answers with the route's status. Consumes the body; NULL is taken for a lack of memory. */
int call_reply(Call *call, json_t *body);
int call_reply_ok(Call *call);

/* Leaves the value alone if the query has no such parameter. */
int call_query_switch(Call *call, const char *name, bool *value);

/* Answers with the caller's fault, in the shape of the route's plane. */
void call_reply_fault(Call *call);

/* code, message, retryable and, if there are any, details. */
json_t *fault_to_json(const Fault *fault, const char *code);

/* "sbx_" and a UUID, or null. */
json_t *id_to_json(const char *prefix, const char *uuid);
int id_parse(const char *prefix, const char *text, const char *name, Uuid *ret, Fault *fault);
