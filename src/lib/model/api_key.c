/* api_key.c: makes API keys, and finds one by its hash. */
#include "lib/model/api_key.h"

#include "lib/base/encoding.h"
#include "lib/base/text.h"
#include "lib/base/uuid.h"

/* Earlier releases stored the hash of a key that has scopes or an expiry with this in front, and a node that
 * is rolled back does so again. They find a key in either form, so new keys are stored without it. */
#define STORED_HASH_PREFIX "limited:"

int key_create(Db *db, const NewKey *wanted, json_t **row) {
        Secret secret = secret_new();
        const char *key = FORMAT(KEY_PREFIX "%.*s", KEY_HEX_DIGITS, secret.text);
        Digest hash = sha256_hex(key, strlen(key));
        Uuid id = uuid_new();

        int r = db_row(
                db, row,
                SQL("INSERT INTO api_keys "
                    " (id, organization_id, name, role, prefix, key_hash, scopes, expires_at, user_id) "
                    "SELECT $1, id, $3, $4, $5, $6, $7, $8, $9 FROM organizations WHERE id = $2 "
                    "ON CONFLICT (id) DO UPDATE SET name = excluded.name RETURNING *",
                    id.text, wanted->organization, wanted->name, wanted->role,
                    FORMAT("%.*s", KEY_SHOWN_LENGTH, key), hash.text, wanted->scopes, wanted->expires_at,
                    wanted->user));
        if (r <= 0)
                return r;
        return json_object_set_new(*row, "key", json_string(key)) < 0 ? -ENOMEM : 1;
}

int key_find(Db *db, const char *key, json_t **row) {
        Digest hash = sha256_hex(key, strlen(key));

        return db_row(db, row,
                      SQL("SELECT api_keys.id, organization_id, api_keys.name, role, scopes, limits, "
                          " expires_at <= now() AS has_expired "
                          "FROM api_keys JOIN organizations ON organizations.id = organization_id "
                          "WHERE key_hash IN ($1, '" STORED_HASH_PREFIX "' || $1)",
                          hash.text));
}
