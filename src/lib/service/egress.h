/* egress.h: what a policy refers to, and calls to space-egress, apart from how a wire format spells them. */
#pragma once

#include "lib/ipc/ipc.h"
#include "lib/service/service.h"

/* Inside a transaction: fails unless the policy's profiles and credentials exist, and keeps them until it
 * ends. The policy may be NULL. name is its field. */
int policy_hold_references(Caller *caller, const json_t *policy, const char *name);

/* Consumes the parameters. */
int egress_call(Caller *caller, const char *method, json_t *parameters, IpcReply *reply);

/* After a commit: returns once the gateways of that organization, or with NULL of all, enforce it. */
int egress_enforce(Caller *caller, const char *organization);
