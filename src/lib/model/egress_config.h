/* egress_config.h: all that decides a sandbox's traffic, as one row. space-egress makes a gateway's config of
 * it, and the API reads it to say which rules are in force. */
#pragma once

#include "lib/db/db.h"

/* Returns 1 and the row, also for a deleted sandbox whose row remains; or 0. rules_parse() takes the row.
 *
 *   organization_id
 *   policy         The policy in force, with defaults resolved. Null means no egress.
 *   policy_source  Where its egress rules come from: sandbox, template, key, operator or built_in.
 *   node           The node's egress settings, with its ceiling.
 *   organization   The organization's.
 *   ceilings       The "label" and the "policy" of the network bound of each key that owns the sandbox,
 *                  or null.
 *   profiles       Those that the policy and the ceilings name, by name.
 *   credentials    The rows of those that the policy binds, with their secrets still sealed. One that the
 *                  sandbox's bounds do not allow has no secret, as if it had been deleted. */
int egress_config_load(Db *db, const char *sandbox, json_t **row);
