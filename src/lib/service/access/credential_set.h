/* credential_set.h: asks the database about the keys and the tokens of many principals at once. A set is a
 * JSON object, whose names are those that the SQL function credential_is_live() takes. */
#pragma once

#include "lib/service/access/principal.h"

/* Every node ends an open request within this time of the end of its key or its token. */
#define REVOCATION_DELAY_MAX (2 * SEC)

/* Adds the principal's key and its token, if it has them. A visitor to a public port has neither, and goes by
 * the organization that owns the port. */
void credential_set_add(json_t *set, const Principal *principal);

/* Whether any of those is in the set. */
bool credential_set_has(const json_t *set, const Principal *principal);

/* Returns 1 and the set of those that have been revoked, rotated or suspended, or have expired; or 0 if none
 * has. */
int credential_set_find_ended(Db *db, const json_t *set, json_t **ret);
