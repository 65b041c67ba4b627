/* key.c: see key.h. */
#include "lib/store/key.h"

#include "lib/base/encoding.h"
#include "lib/base/text.h"
#include "lib/base/uuid.h"

int key_create(Db *db, const char *organization, const char *name, const char *role, json_t **row) {
        Secret secret = secret_new();
        const char *key = FORMAT(KEY_PREFIX "%.*s", KEY_HEX_DIGITS, secret.text);
        Digest hash = sha256_hex(key, strlen(key));
        Uuid id = uuid_new();

        int r = db_row(db, row,
                       SQL("INSERT INTO api_keys (id, organization_id, name, role, prefix, key_hash) "
                           "SELECT $1, id, $3, $4, $5, $6 FROM organizations WHERE id = $2 "
                           "ON CONFLICT (id) DO UPDATE SET name = excluded.name RETURNING *",
                           id.text, organization, name, role, FORMAT("%.*s", KEY_SHOWN_LENGTH, key),
                           hash.text));
        if (r <= 0)
                return r;
        return json_object_set_new(*row, "key", json_string(key)) < 0 ? -ENOMEM : 1;
}

int key_find(Db *db, const char *key, json_t **row) {
        Digest hash = sha256_hex(key, strlen(key));
        return db_row(db, row,
                      SQL("SELECT id, organization_id, role FROM api_keys WHERE key_hash = $1", hash.text));
}
