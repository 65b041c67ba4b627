/* audit.h: the trail of admin actions, sign-ins, and changes to secrets and webhooks, for every API.
 * Invariant: a record is stored before its action happens, and an action that cannot be recorded is refused.
 */
#pragma once

#include "api/router/trace.h"

/* Whether a request to a recorded route gets its record. Refused ones do too, but for those that cost their
 * sender nothing: with no key, or past a rate limit. */
bool audit_wants(const Caller *caller);

/* Stores the record, and notes its ID in the trace. The body may be NULL. */
int audit_begin(Trace *trace, Caller *caller, const char *action, const json_t *body);

/* Adds the outcome to the request's record, if it has one, once the request has been answered. */
void audit_end(const Trace *trace, const Caller *caller);
