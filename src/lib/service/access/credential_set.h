/* credential_set.h: asks the database about the keys and the tokens of many principals at once. A set is a
 * JSON object, whose names are those that the SQL function credential_is_live() takes. */
#pragma once

#include "lib/service/access/principal.h"

/* Adds the principal's key and its token, if it has them. */
void credential_set_add(json_t *set, const Principal *principal);

/* Whether the principal's key or its token is in the set. */
bool credential_set_has(const json_t *set, const Principal *principal);

/* Returns 1 and the set of those that have been revoked, rotated or have expired; or 0 if none has. */
int credential_set_find_ended(Db *db, const json_t *set, json_t **ret);
