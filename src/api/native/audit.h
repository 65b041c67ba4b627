/* audit.h: the trail of what admins do, and of sign-ins. */
#pragma once

#include "api/native/call.h"

/* Before the action, so that one which takes the node down is in the trail too. The actor is a key's name or
 * a user's address. If the database takes no record, the journal still has one, and the action may go on: it
 * could be the cure. */
void audit_begin(Call *call, const char *actor);

/* After the answer. Nothing, for a call that began no record. */
void audit_end(Call *call);
