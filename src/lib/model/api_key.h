/* api_key.h: API keys, and the tokens of sign-ins, which are keys too. Only their hashes are stored. */
#pragma once

#include "lib/base/key_format.h"
#include "lib/db/db.h"

#define KEY_SHOWN_LENGTH 10

typedef struct NewKey {
        const char *organization, *name, *role;
        /* These may be NULL. */
        const json_t *scopes;
        const char *expires_at, *user;
        const json_t *bounds; /* A whole document: see service/access/bounds.h. */
        const char *parent;   /* The key that mints it. A minted key must have bounds. */
} NewKey;

/* Returns 1 and the new row, with its "bounds" and with the key itself in "key", or 0 if there is no such
 * organization. */
int key_create(Db *db, const NewKey *wanted, json_t **row);

/* Returns 1 and the row, with "has_expired", "is_suspended", "is_bounded", "allows_public_ports" and its
 * organization's "limits"; or 0. */
int key_find(Db *db, const char *key, json_t **row);
