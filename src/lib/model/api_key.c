/* api_key.c: makes API keys, and finds one by its hash. */
#include "lib/model/api_key.h"

#include "lib/base/encoding.h"
#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "lib/db/cache.h"

/* Earlier releases stored the hash of a key that has scopes or an expiry with this in front, and a node that
 * is rolled back does so again. They find a key in either form, so new keys are stored without it. */
#define STORED_HASH_PREFIX "limited:"

/* An earlier release would take a bounded key for one with no bounds, so it must not find that key at all. */
#define BOUNDED_HASH_PREFIX "bounded:"

/* While a key's organization is suspended, the schema puts this before all that, for the same reason. */
#define SUSPENDED_HASH_PREFIX "suspended:"

#define FORMS_OF_HASH(prefix)                                                                                \
        "'" prefix "' || $1, '" prefix STORED_HASH_PREFIX "' || $1, '" prefix BOUNDED_HASH_PREFIX "' || $1"

int key_create(Db *db, const NewKey *wanted, json_t **row) {
        Secret secret = secret_new();
        const char *key = FORMAT(KEY_PREFIX "%.*s", KEY_HEX_DIGITS, secret.text);
        Digest hash = sha256_hex(key, strlen(key));
        Uuid id = uuid_new();

        int r = db_row(db, row,
                       SQL("WITH bounded AS (INSERT INTO key_bounds (key_id, organization_id, bounds) "
                           " SELECT $1, id, $10 FROM organizations WHERE id = $2 AND $10::jsonb IS NOT NULL "
                           " ON CONFLICT DO NOTHING) "
                           "INSERT INTO api_keys (id, organization_id, name, role, prefix, key_hash, scopes, "
                           " expires_at, user_id, parent_id, lineage) "
                           "SELECT $1, id, $3, $4, $5, $6, $7, $8, $9, $11, CASE WHEN $10 IS NOT NULL THEN "
                           "  (SELECT coalesce(lineage, ARRAY[parent.id]) FROM api_keys AS parent "
                           "   WHERE parent.id = $11) || $1::uuid END "
                           "FROM organizations WHERE id = $2 "
                           "ON CONFLICT (id) DO UPDATE SET name = excluded.name RETURNING *, $10 AS bounds",
                           id.text, wanted->organization, wanted->name, wanted->role,
                           FORMAT("%.*s", KEY_SHOWN_LENGTH, key),
                           FORMAT("%s%s", wanted->bounds ? BOUNDED_HASH_PREFIX : "", hash.text),
                           wanted->scopes, wanted->expires_at, wanted->user, wanted->bounds, wanted->parent));
        if (r <= 0)
                return r;
        return json_object_set_new(*row, "key", json_string(key)) < 0 ? -ENOMEM : 1;
}

int key_find(Db *db, const char *key, json_t **row) {
        Digest hash = sha256_hex(key, strlen(key));

        return db_cached_row(
                db, row,
                SQL("SELECT api_keys.id, organization_id, api_keys.name, role, scopes, limits, "
                    " expires_at <= now() AS has_expired, lineage IS NOT NULL AS is_bounded, "
                    " CASE WHEN lineage IS NULL THEN true ELSE bounds_allow_public_ports(lineage) END "
                    "  AS allows_public_ports, lineage[1] AS root_key_id, "
                    " suspended_at IS NOT NULL AS is_suspended, "
                    " CASE WHEN suspended_at IS NULL THEN key_cache_msec(api_keys.id) END AS cache_msec "
                    "FROM api_keys JOIN organizations ON organizations.id = organization_id "
                    "WHERE key_hash IN (" FORMS_OF_HASH("") ", " FORMS_OF_HASH(SUSPENDED_HASH_PREFIX) ")",
                    hash.text));
}
