/* seal.c: sealing the secrets that an older release stored in the clear.
 *
 * An older release cannot use a sealed value, and it may still run on this database: after a trial that
 * fails, and on the other nodes while a rack is being upgraded. Until that is over, keeps_clear_secrets() is
 * true, and this release stores secrets in the clear too. space-seal.service runs this code at each start,
 * once the running release has passed its trial. When every node has come that far, it turns
 * keeps_clear_secrets() false for good, and replaces each clear value with a sealed one.
 *
 * Runs as: postgres, with only the public key.
 * Invariant: a row has its clear value or its sealed one at every moment, so this may be cut short anywhere.
 */
#include "setup/seal.h"

#include "lib/base/log.h"
#include "lib/base/uuid.h"
#include "lib/base/version.h"
#include "lib/egress/sealed.h"
#include "lib/rack/rack.h"
#include "lib/task/task.h"

#define RACK_POLL_INTERVAL (10 * SEC)

/* A request or an operation that was under way may store a clear value just after a pass. */
#define TIME_BETWEEN_PASSES MINUTE

typedef struct Conversion {
        /* Gives and locks the first row after the ID $1 that has a clear value. */
        const char *select;
        int (*seal)(const Sealer *sealer, json_t *row);
        /* Takes the row as $1. */
        const char *update;
} Conversion;

static const char *organization_of(const json_t *row) {
        return field_text(row, "organization_id");
}

static int seal_webhook(const Sealer *sealer, json_t *row) {
        return webhook_seal(sealer, organization_of(row), row);
}

static int seal_recipe(const Sealer *sealer, json_t *row) {
        return recipe_seal(sealer, organization_of(row), field(row, "recipe"));
}

static int seal_placeholder(const Sealer *sealer, json_t *row) {
        return field_seal(sealer, SECRET_SHOWN, organization_of(row), row, "placeholder");
}

static int seal_rules(const Sealer *sealer, json_t *row) {
        return e2b_rules_seal(sealer, organization_of(row), row);
}

static int seal_queued_rules(const Sealer *sealer, json_t *row) {
        return e2b_rules_seal(sealer, organization_of(row), field(row, "input"));
}

static int seal_proxy(const Sealer *sealer, json_t *row) {
        return proxy_url_seal(sealer, field(row, "proxy"));
}

static int seal_rack(const Sealer *sealer, json_t *row) {
        int r = field_seal(sealer, SECRET_STORE, OWNED_BY_OPERATOR, row, "store_secret");

        return r < 0 ? r : field_seal(sealer, SECRET_PASSPHRASE, OWNED_BY_OPERATOR, row, "backup_passphrase");
}

static int seal_parcel(const Sealer *sealer, json_t *row) {
        return field_seal(sealer, SECRET_STORE, field_text(row, "id"), row, "key");
}

#define NO_ID "00000000-0000-0000-0000-000000000000"
#define NEXT_ROW " AND id > $1 ORDER BY id LIMIT 1 FOR NO KEY UPDATE"
#define THAT_ROW " WHERE id = ($1::jsonb->>'id')::uuid"

/* The node's settings and the rack are one row each, and have no ID. */
#define MADE_UP_ID " 'ffffffff-ffff-ffff-ffff-ffffffffffff' AS id "
#define ONLY_ROW " AND $1 = '" NO_ID "' FOR NO KEY UPDATE"

/* clang-format off */
static const Conversion conversions[] = {
        { "SELECT id, organization_id, url, secret FROM webhooks WHERE secret <> ''" NEXT_ROW,
          seal_webhook,
          "UPDATE webhooks SET url = '', secret = '', sealed_url = $1::jsonb->>'sealed_url', "
          " sealed_secret = $1::jsonb->>'sealed_secret'" THAT_ROW },

        { "SELECT id, organization_id, recipe FROM builds "
          "WHERE coalesce(recipe->'login'->>'password', recipe->>'secrets') IS NOT NULL" NEXT_ROW,
          seal_recipe,
          "UPDATE builds SET recipe = $1::jsonb->'recipe'" THAT_ROW },

        { "SELECT id, organization_id, placeholder FROM credentials "
          "WHERE placeholder IS NOT NULL AND sealed_placeholder IS NULL" NEXT_ROW,
          seal_placeholder,
          "UPDATE credentials SET placeholder = placeholder_hash(placeholder), "
          " sealed_placeholder = $1::jsonb->>'sealed_placeholder'" THAT_ROW },

        /* The operations come before the sandboxes, into which the worker copies their rules. */
        { "SELECT id, organization_id, input FROM operations "
          "WHERE input->'e2b_network'->'rules' @? '$.*'" NEXT_ROW,
          seal_queued_rules,
          "UPDATE operations SET input = $1::jsonb->'input'" THAT_ROW },

        { "SELECT id, organization_id, e2b_network, network_policy FROM sandboxes "
          "WHERE e2b_network->'rules' @? '$.*'" NEXT_ROW,
          seal_rules,
          "UPDATE sandboxes SET e2b_network = $1::jsonb->'e2b_network', "
          " network_policy = nullif($1::jsonb->'network_policy', 'null')" THAT_ROW },

        { "SELECT" MADE_UP_ID ", settings->'proxy' AS proxy FROM egress_settings "
          "WHERE organization_id IS NULL AND settings->'proxy'->>'url' LIKE '%@%' "
          " AND NOT settings->'proxy' ? 'sealed_url'" ONLY_ROW,
          seal_proxy,
          "UPDATE egress_settings SET settings = jsonb_set(settings, '{proxy}', $1::jsonb->'proxy') "
          "WHERE organization_id IS NULL" },

        { "SELECT" MADE_UP_ID ", store_secret, backup_passphrase FROM rack "
          "WHERE coalesce(store_secret, backup_passphrase) IS NOT NULL" ONLY_ROW,
          seal_rack,
          "UPDATE rack SET store_secret = NULL, "
          " sealed_store_secret = coalesce($1::jsonb->>'sealed_store_secret', sealed_store_secret), "
          " backup_passphrase = NULL, "
          " sealed_backup_passphrase = coalesce("
          "  $1::jsonb->>'sealed_backup_passphrase', sealed_backup_passphrase)" },

        { "SELECT id, key FROM parcels WHERE key <> ''" NEXT_ROW,
          seal_parcel,
          "UPDATE parcels SET key = '', sealed_key = $1::jsonb->>'sealed_key'" THAT_ROW },
};
/* clang-format on */

typedef struct Cursor {
        Db *db;
        const Sealer *sealer;
        const Conversion *conversion;
        Uuid after;
        json_t *row;
} Cursor;

static int convert_next_row(void *userdata) {
        Cursor *cursor = userdata;

        int r = db_row(cursor->db, &cursor->row, SQL(cursor->conversion->select, cursor->after.text));
        if (r <= 0)
                return r;

        r = cursor->conversion->seal(cursor->sealer, cursor->row);
        return r < 0 ? r : db_exec(cursor->db, SQL(cursor->conversion->update, cursor->row));
}

/* Each row has a transaction of its own, so that the daemons never wait for long. Returns the number of rows.
 */
static int convert(Db *db, const Sealer *sealer, const Conversion *conversion) {
        Cursor cursor = { db, sealer, conversion, .after = { NO_ID } };
        int count = 0, r;

        while ((r = db_transact(db, convert_next_row, &cursor)) > 0 &&
               (r = uuid_parse(field_text(cursor.row, "id"), &cursor.after)) >= 0)
                count++;
        json_decref(cursor.row);
        return r < 0 ? r : count;
}

/* Returns the number of rows that it has sealed. */
static int make_pass(Db *db) {
        Fault fault = {};
        Sealer sealer;
        int count = 0;

        int r = sealer_load(db, &sealer, &fault);
        if (r == FAULTED)
                log_warning("Cannot get the sealing key: %s", fault.message);
        if (r < 0 || !sealer.public_key[0])
                return r < 0 ? r : -ESTALE;

        for (size_t i = 0; i < ELEMENTSOF(conversions); i++) {
                r = convert(db, &sealer, &conversions[i]);
                if (r < 0)
                        return r;
                count += r;
        }

        r = db_exec(db, SQL("SELECT scrub_clear_tokens()"));
        return r < 0 ? r : count;
}

/* A node that is lost or fenced counts until it is removed, since it may come back with the older release. A
 * node that stands alone has the only row. Returns 1 if it had to wait. */
static int await_other_nodes(Db *db) {
        auto_json json_t *behind = NULL;

        int r = db_exec(db, SQL("UPDATE nodes SET kept_version = $2 WHERE id = coalesce($1, id)",
                                rack_own_node(), release_version()));
        if (r < 0 || !rack_own_node())
                return MIN(r, 0);

        for (bool has_waited = false;; has_waited = true) {
                r = db_row(db, &behind,
                           SQL("SELECT coalesce(name, id::text) AS name FROM nodes "
                               "WHERE removed_at IS NULL AND id <> $1 "
                               " AND (kept_version = version) IS NOT TRUE LIMIT 1",
                               rack_own_node()));
                if (r <= 0)
                        return r < 0 ? r : has_waited;
                if (!has_waited)
                        log_info("Secrets that are in the clear stay so until %s is upgraded or removed",
                                 field_text(behind, "name"));
                task_sleep(RACK_POLL_INTERVAL);
        }
}

/* An older release hashed a build's login into the keys of the cache without a salt, and which keys have one
 * cannot be told. So the cache goes, but for what running builds stand on. Returns 1 the first time. */
static int begin_sealing(void *db) {
        int r = db_exec(db, SQL("INSERT INTO sealing DEFAULT VALUES ON CONFLICT DO NOTHING"));
        if (r <= 0)
                return r;

        r = db_exec(db, SQL("DELETE FROM build_cache USING builds "
                            "WHERE builds.id = build_id AND state <> 'building'"));
        return r < 0 ? r : 1;
}

static int seal_all(Db *db) {
        int r = db_exec(db, SQL("SELECT adopt_bound_hosts()"));
        if (r >= 0)
                r = await_other_nodes(db);
        if (r > 0)
                r = db_exec(db, SQL("SELECT adopt_bound_hosts()"));
        if (r >= 0)
                r = db_transact(db, begin_sealing, db);
        if (r < 0)
                return r;

        for (bool has_just_begun = r > 0;; has_just_begun = false) {
                r = make_pass(db);
                if (r < 0 || (r == 0 && !has_just_begun))
                        return r;

                log_info("Sealed the secrets in %d rows", r);
                task_sleep(TIME_BETWEEN_PASSES);
        }
}

int seal_stored_secrets(Db *db) {
        int r = seal_all(db);

        return r < 0 ? log_errno(r, "Cannot seal the stored secrets") : 0;
}
