/* rule.h: a rule of a network policy as it is typed: [METHOD,... ]HOST[:PORT][/PATH]. */
#pragma once

#include "lib/base/json.h"

/* Returns NULL and the rule, or else what is wrong with the text. It only takes the text apart, and leaves it
 * to the server to judge the host and the path. */
const char *rule_from_text(const char *text, json_t **ret);
