/* transforms.h: translates E2B's network rules into a policy's header_transforms. */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

/* secrets maps placeholders to credentials' IDs. ret_shown gets the rules as a sandbox's details show them.
 */
int e2b_rules_translate(json_t *rules, const json_t *secrets, json_t **ret_transforms, json_t **ret_shown,
                        Fault *fault);
