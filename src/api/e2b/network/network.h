/* network.h: translates E2B's network options into a network policy. */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

#define SEALED_PROXY_PASSWORD "egressProxy.password"

/* The options are a create's "network", together with its allow_internet_access. They are changed into what a
 * sandbox's details may show. secrets maps each placeholder in them to the ID of the caller's credential, and
 * may have SEALED_PROXY_PASSWORD. The policy is NULL if the options ask for nothing beyond the operator's
 * default. */
int e2b_network_to_policy(json_t *options, const json_t *secrets, json_t **ret, Fault *fault);
