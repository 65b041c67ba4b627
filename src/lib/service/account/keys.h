/* keys.h: the operator's management of API keys, which covers those of every organization.
 * lib/model/api_key.h says how a key is stored. */
#pragma once

#include "lib/service/page.h"

typedef struct KeyRequest {
        Uuid organization;
        const char *name;
        const char *role;     /* "user" or "admin". */
        const json_t *scopes; /* NULL for all that the role allows. */
        usec_t expires_at;    /* Or NEVER. */
        const json_t *bounds; /* NULL for none. What it leaves out gets its default. */
} KeyRequest;

/* The rows of keys, each with its own "bounds". */
#define SELECT_KEYS                                                                                          \
        "SELECT api_keys.*, (SELECT bounds FROM key_bounds WHERE key_id = id) AS bounds FROM api_keys "

/* Fails if one of the scopes needs another role. key_issue() checks this too. */
int key_check_scopes(const KeyRequest *request, Fault *fault);

/* For a request with no bounds. The row has the key itself in "key", which nothing can give again. */
int key_issue(Caller *caller, const KeyRequest *request, json_t **row);

/* BY_ID, without the tokens of sign-ins. */
int keys_list(Caller *caller, const PageRequest *request, PageRows *ret);

/* Refuses to revoke the last key with which the operator can do everything, for good. */
int key_revoke(Caller *caller, const Uuid *id);

/* The caller's own key or sign-in, with its "organization_name". */
int key_load_own(Caller *caller, json_t **row);

/* A transaction that may end admin keys calls the first of these before its change, which keeps the last two
 * admins from removing each other at once. The second then returns 1 if a working one with no scopes and no
 * expiry is left. */
int admin_keys_lock(Db *db);
int admin_key_remains(Db *db);
