/* audit.h: the trail of admin actions, sign-ins, and changes to secrets and webhooks, for every API.
 * Invariant: a record is stored before its action happens, and an action that cannot be recorded is refused.
 */
#pragma once

#include "api/router/trace.h"
#include "lib/service/access/action.h"

/* Whether a request for that action gets a record. A refused one does too, unless it cost its sender nothing:
 * it had no key, was past a rate limit, or tried an admin's action with a tenant's key. */
bool audit_wants(const Caller *caller, Action action);

/* Stores the record, and notes its ID in the trace. The body may be NULL. */
int audit_begin(Trace *trace, Caller *caller, const char *operation, const json_t *body);

/* Adds the outcome to the request's record, if it has one, once the request has been answered. */
void audit_end(const Trace *trace, const Caller *caller);

/* Records a call that is over, if it was a bounded key's create and a scope, a bound or a quota refused it.
 * Such a call has no sandbox, and so no activity record. */
void audit_refused_create(const Trace *trace, const Caller *caller, Action action, const Uuid *sandbox);
