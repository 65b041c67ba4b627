/* policy_in_force.h: questions about the rules that a sandbox's gateway enforces.
 *
 * The answers come from the row that configures the gateway, parsed by the gateway's own code. No secret is
 * opened for them, no traffic is sent, and the sandbox is not woken. */
#pragma once

#include "lib/service/network/attempt.h"
#include "lib/service/service.h"

/* Each of these gives a reply of the native API: a PolicyInForce, a PolicyRuling and a PolicySuggestion. */
int policy_in_force_describe(Caller *caller, const Uuid *sandbox, json_t **ret);
int policy_in_force_check(Caller *caller, const Uuid *sandbox, const Attempt *attempt, json_t **ret);

/* The policy is to include those profiles, which may be NULL. A deleted sandbox's log will do too. */
int policy_suggest(Caller *caller, const Uuid *sandbox, json_t *profiles, json_t **ret);
