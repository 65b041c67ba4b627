/* placeholders.h: a placeholder is the text that stands for a named credential in the value of a header rule.
 *
 * It is made from the credential's name, unless the credential has a random one. A sandbox that sends a
 * random placeholder gets the secret put in its place, so that placeholder is as good as the secret: the
 * database has it sealed, beside a hash to find it by. */
#pragma once

#include "lib/service/service.h"

#define PLACEHOLDER_PREFIX "${e2b.secrets."
#define RANDOM_PLACEHOLDER_MARK "v2." /* Follows the prefix, where other placeholders have a name. */

/* Gives an object with the columns "placeholder" and "sealed_placeholder" for a new random placeholder. */
int placeholder_generate(Caller *caller, json_t **ret);

/* The placeholder of a row of credentials, as a string. NULL if it cannot be opened. */
json_t *placeholder_of(const Caller *caller, const json_t *credential);

/* Gives an object that maps each of the organization's placeholders which occurs in the document, in any
 * case, to its credential's ID. The document may be NULL. */
int placeholders_resolve(Caller *caller, const json_t *document, json_t **ret);
