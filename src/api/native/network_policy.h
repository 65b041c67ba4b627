/* network_policy.h: the rules of a network policy that its schema cannot express. */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

/* Checks the destinations, and puts the policy in its one spelling: defaults filled in, domains in lower
 * case. */
int network_policy_normalize(json_t *policy, Fault *fault);
