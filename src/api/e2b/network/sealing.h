/* sealing.h: keeps the secrets in an E2B sandbox's network options out of the database. */
#pragma once

#include "api/e2b/call.h"

/* Gives the secrets that e2b_network_to_policy() needs for these options. */
int e2b_load_secrets(Call *call, const json_t *options, json_t **ret);

/* Takes a spec, or the changes of an update, and seals the header values of its rules. */
int e2b_seal_rules(Call *call, json_t *changes);

/* Opens the rules in a row of sandboxes, to show them in the sandbox's details. */
int e2b_open_rules(Call *call, const json_t *sandbox);

/* What to hash for a create that has an Idempotency-Key. The hash is stored, so a body that may hold a
 * password is salted with that key, which is not. */
json_t *e2b_salted_body(const Call *call);
