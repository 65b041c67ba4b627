/* key.h: API keys. Only their hashes are stored. */
#pragma once

#include "lib/db/db.h"

/* The form that every release of the E2B SDKs accepts, so that one key serves both APIs. */
#define KEY_PREFIX "e2b_"
#define KEY_HEX_DIGITS 40
#define KEY_SHOWN_LENGTH 10

/* Returns 1 and the new row with the key itself in "key", or 0 if there is no such organization. */
int key_create(Db *db, const char *organization, const char *name, const char *role, json_t **row);

/* Returns 1 and the row, or 0. */
int key_find(Db *db, const char *key, json_t **row);
