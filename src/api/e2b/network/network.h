/* network.h: from E2B's network options to a policy that the gateway enforces. */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

#define SEALED_PROXY_PASSWORD "egressProxy.password"

/* The options are a create's "network", with its allow_internet_access. They are left as a sandbox's details
 * may show them. secrets has the ID of each of the caller's credentials that they name, by placeholder, and
 * SEALED_PROXY_PASSWORD. The policy is NULL if the operator's default holds as it is. */
int e2b_network_to_policy(json_t *options, const json_t *secrets, json_t **ret, Fault *fault);
