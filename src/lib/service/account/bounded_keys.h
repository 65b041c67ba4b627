/* bounded_keys.h: making bounded keys and changing their bounds, by an operator or by the key that mints
 * them.
 *
 * A minted key is always bounded and always expires. It has no more scopes, bounds or time than its parent,
 * and is revoked with it. */
#pragma once

#include "lib/service/account/keys.h"

#define MINT_DEPTH_MAX 3     /* A key's children, grandchildren and great-grandchildren. */
#define MINTED_KEYS_MAX 1000 /* That descend from one key and are live. */
#define MINTED_KEY_LIFE HOUR /* Unless the request or the parent's own end says otherwise. */

/* key_issue() for a request that has bounds. */
int bounded_key_issue(Caller *caller, const KeyRequest *request, json_t **row);

/* The caller's key mints one. The request's organization and role are not used, and its bounds may be NULL.
 */
int key_mint(Caller *caller, const KeyRequest *request, json_t **row);

/* BY_ID. These two are about the keys that descend from the caller's, at any depth. */
int minted_keys_list(Caller *caller, const PageRequest *request, PageRows *ret);
int minted_key_revoke(Caller *caller, const Uuid *id);

typedef enum KeyReach {
        KEYS_MINTED, /* Those that descend from the caller's. */
        KEYS_ALL,    /* For the operator. */
} KeyReach;

/* Replaces the bounds that the changes name, and returns once the key's sandboxes and those of its minted
 * keys are held to them. A sandbox's size, template and volumes cannot be taken from it, so the row's
 * "sandboxes_past_bounds" has the IDs of those that keep more than the key could now give. */
int key_change_bounds(Caller *caller, const Uuid *id, KeyReach reach, json_t *changes, json_t **row);
