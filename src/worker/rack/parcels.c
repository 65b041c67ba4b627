/* parcels.c: see parcels.h. */
#include "worker/rack/parcels.h"

#include "lib/base/log.h"
#include "lib/egress/sealed.h"
#include "lib/rack/rack.h"
#include "worker/snapshots/base.h"

#define TRANSFER_TIMEOUT (6 * HOUR)
#define REPAIR_TIMEOUT (2 * MINUTE)
#define UPLOAD_TRIES 3

bool pool_has(const char *name) {
        return host_call(HOSTD_METHOD("Find"), json_pack("{ss}", "name", name), NULL, &(Fault) {}) >= 0;
}

static int store_call(Worker *worker, const char *method, const json_t *parcel, IpcReply *reply,
                      Fault *fault) {
        auto_json json_t *row = NULL, *opened = json_copy((json_t *) parcel);

        /* A clear secret beside a sealed one was entered after a rollback, and so is the newer of the two. */
        int r = db_row(
                worker->db, &row,
                SQL("SELECT store || CASE WHEN store_secret IS NULL THEN jsonb_build_object('sealed_secret_key', sealed_store_secret) "
                    " ELSE jsonb_build_object('secret_key', store_secret) END AS store FROM rack WHERE store IS NOT NULL"));
        if (r == 0)
                return fail(fault, FAULT_PRECONDITION, "the rack has no store");
        if (r >= 0)
                r = field_open(SECRET_STORE, OWNED_BY_OPERATOR, field(row, "store"), "secret_key", fault);
        if (r >= 0)
                r = field_open(SECRET_STORE, field_text(parcel, "id"), opened, "key", fault);
        return r < 0 ? r
                     : ipc_call(STORE_ADDRESS, method,
                                json_pack("{sO sO}", "store", field(row, "store"), "parcel", opened),
                                after(TRANSFER_TIMEOUT), reply, fault);
}

static int hold(Worker *worker, const char *name) {
        const char *id = startswith(name, "snapshots/");

        return !id ? 0
                   : db_exec(worker->db,
                             SQL("INSERT INTO holdings VALUES ($1, 'snapshots', $2) ON CONFLICT DO NOTHING",
                                 worker->node.text, id));
}

static int is_stored(Worker *worker, const char *name) {
        int r = db_exec(worker->db, SQL("SELECT lock_parcels()"));

        return r < 0 ? r
                     : db_exec(worker->db,
                               SQL("SELECT FROM parcels WHERE name = $1 AND state = 'ready'", name));
}

typedef struct Completion {
        Worker *worker;
        const json_t *parcel, *outcome;
} Completion;

/* Another node may have been faster. Returns 0 if the parcel was doomed meanwhile. */
static int complete(void *userdata) {
        const Completion *completion = userdata;
        const char *id = field_text(completion->parcel, "id"), *name = field_text(completion->parcel, "name");
        Db *db = completion->worker->db;

        int r = db_queue(db, SQL("SELECT lock_parcels()"));
        if (r >= 0)
                r = db_queue(
                        db,
                        SQL("UPDATE parcels SET state = 'doomed' WHERE name = $1 AND id <> $2 AND state = 'damaged' RETURNING pg_notify('garbage', '')",
                            name, id));
        return r < 0 ? r
                     : db_exec(db,
                               SQL("UPDATE parcels SET parts = coalesce($3::jsonb->'parts', parts), bytes = coalesce(($3->>'bytes')::bigint, bytes), state = CASE "
                                   " WHEN EXISTS (SELECT FROM parcels WHERE name = $1 AND id <> $2 AND state = 'ready') THEN 'doomed' ELSE 'ready' END "
                                   "WHERE id = $2 AND state <> 'doomed'",
                                   name, id, completion->outcome));
}

static int store(Worker *worker, const char *name, const json_t *ancestors, Fault *fault);

/* Gives an object with a new key for the parcel, clear or sealed. */
static int make_key(Worker *worker, const Uuid *parcel, json_t **ret, Fault *fault) {
        Secret key = secret_new();
        Sealer sealer;

        *ret = json_pack("{ss}", "key", key.text);
        int r = *ret ? sealer_load(worker->db, &sealer, fault) : -ENOMEM;
        return r < 0 ? r : field_seal(&sealer, SECRET_STORE, parcel->text, *ret, "key");
}

/* As a difference from the nearest ancestor that the pool still has. */
static int upload(Worker *worker, const char *name, const json_t *ancestors, const char *kit, Fault *fault) {
        auto_json json_t *parcel = NULL, *key = NULL, *rest = json_copy((json_t *) ancestors);
        auto_reply IpcReply reply = {};
        Uuid id = uuid_new();

        while (json_array_size(rest) > 0 && !pool_has(json_string_value(json_array_get(rest, 0))))
                json_array_remove(rest, 0);

        int r = make_key(worker, &id, &key, fault);
        if (r >= 0)
                r = db_row(
                        worker->db, &parcel,
                        SQL("INSERT INTO parcels (id, name, parent, kit, node_id, key, sealed_key) "
                            "VALUES ($1, $2, $3::jsonb->>0, 'kits/' || nullif($4, ''), $5, coalesce($6::jsonb->>'key', ''), $6->>'sealed_key') "
                            "ON CONFLICT (id) DO UPDATE SET name = $2 RETURNING *",
                            id.text, name, rest, kit, worker->node.text, key));
        json_array_remove(rest, 0);
        if (r >= 0 && field(parcel, "parent"))
                r = store(worker, field_text(parcel, "parent"), rest, fault);
        if (r >= 0 && field(parcel, "kit"))
                r = store(worker, field_text(parcel, "kit"), NULL, fault);
        if (r >= 0)
                r = store_call(worker, STORE_METHOD("Put"), parcel, &reply, fault);
        if (r >= 0)
                r = hold(worker, name);
        if (r >= 0)
                r = db_transact(worker->db, complete, &(Completion) { worker, parcel, reply.body });
        if (r > 0)
                return 0;

        (void) db_exec(
                worker->db,
                SQL("UPDATE parcels SET state = 'doomed' WHERE id = $1 RETURNING pg_notify('garbage', '')",
                    id.text));
        return r < 0 ? r : -ECANCELED;
}

/* The ancestors are for a snapshot whose row has gone. */
static int store(Worker *worker, const char *name, const json_t *ancestors, Fault *fault) {
        const char *key = FORMAT("upload of %s", name);
        auto_json json_t *row = NULL;
        auto_waiter Waiter lock;

        waiter_lock(&lock, &worker->pool_locks, key);
        int r = is_stored(worker, name);
        if (r != 0)
                return MIN(r, 0);

        r = db_row(
                worker->db, &row,
                SQL("SELECT coalesce(ancestors, jsonb_build_array('templates/' || template_digest)) AS ancestors, kit FROM snapshots WHERE id = $1",
                    startswith(name, "snapshots/")));
        if (r < 0)
                return r;

        /* An ancestor may be removed at any time. */
        r = -ENOENT;
        for (int tries = 0; r == -ENOENT && tries < UPLOAD_TRIES; tries++) {
                *fault = (Fault) {};
                r = upload(worker, name, row ? field(row, "ancestors") : ancestors, field_text(row, "kit"),
                           fault);
        }
        return r;
}

int parcel_store(Worker *worker, const char *name, Fault *fault) {
        return store(worker, name, NULL, fault);
}

static int provide_locked(Worker *worker, const char *name, Fault *fault);

static int download(Worker *worker, const json_t *parcel, Fault *fault) {
        const char *parent = field_text(parcel, "parent");
        auto_waiter Waiter lock = {};

        if (parent)
                waiter_lock(&lock, &worker->pool_locks, parent);

        int r = parent ? provide_locked(worker, parent, fault) : 0;
        if (r >= 0)
                r = hold(worker, field_text(parcel, "name"));
        if (r < 0)
                return r;

        r = store_call(worker, STORE_METHOD("Get"), parcel, NULL, fault);
        if (r >= 0 && field_is(parcel, "state", "damaged"))
                (void) db_transact(worker->db, complete, &(Completion) { worker, .parcel = parcel });
        if (r != -EBADMSG)
                return r;

        log_warning("Cannot get %s: %s", field_text(parcel, "name"), fault->message);
        (void) db_exec(worker->db,
                       SQL("UPDATE parcels SET state = 'damaged' WHERE id = $1 AND state = 'ready'",
                           field_text(parcel, "id")));
        return -EUCLEAN;
}

/* A node that still has what is damaged uploads it again. Returns 1 once that has happened. */
static int await_repair(Worker *worker, const char *name) {
        for (usec_t deadline = after(REPAIR_TIMEOUT); monotonic() < deadline; task_sleep(SEC)) {
                int r = is_stored(worker, name);
                if (r != 0)
                        return r;

                r = db_exec(
                        worker->db,
                        SQL("SELECT FROM nodes WHERE id <> $1 AND is_alive(nodes) AND ($2::uuid IS NULL OR id IN (SELECT node_id FROM holdings WHERE id = $2))",
                            worker->node.text, startswith(name, "snapshots/")));
                if (r <= 0)
                        return r;
        }
        return 0;
}

static int provide_locked(Worker *worker, const char *name, Fault *fault) {
        const json_t *shipped = shipped_template(worker, startswith(name, "templates/"));
        auto_json json_t *parcel = NULL;

        if (shipped)
                return image_provide(worker, shipped, fault);
        if (pool_has(name))
                return 0;

        for (bool may_retry = true;; may_retry = false) {
                int r = db_row(
                        worker->db, &parcel,
                        SQL("SELECT * FROM parcels WHERE name = $1 AND state IN ('ready', 'damaged') ORDER BY state DESC",
                            name));
                if (r == 0)
                        return fail(fault, FAULT_UNAVAILABLE, "%s is neither on this node nor in the store",
                                    name);
                if (r >= 0)
                        r = download(worker, parcel, fault);
                if (r != -EUCLEAN)
                        return r;
                if (!may_retry || await_repair(worker, name) <= 0)
                        return -EBADMSG;
                *fault = (Fault) {};
        }
}

int parcel_provide(Worker *worker, const char *name, Fault *fault) {
        auto_waiter Waiter lock = {};

        if (!rack_own_node())
                return 0;

        waiter_lock(&lock, &worker->pool_locks, name);
        return provide_locked(worker, name, fault);
}

int snapshot_provide(Worker *worker, const char *id, Fault *fault) {
        auto_json json_t *row = NULL;

        if (!rack_own_node())
                return 0;

        int r = db_row(
                worker->db, &row,
                SQL("SELECT 'kits/' || kit AS kit FROM snapshots WHERE id = $1 AND kit NOT IN ('', $2)", id,
                    worker->kit));
        if (r > 0)
                r = parcel_provide(worker, field_text(row, "kit"), fault);
        return r < 0 ? r : parcel_provide(worker, SNAPSHOT_NAME(id), fault);
}

/* An unfinished upload waits for its own node, which may only be cut off, and still be sending a part. */
int parcels_purge(Worker *worker) {
        auto_json json_t *doomed = NULL;
        Fault fault = {};

        int r = db_exec(worker->db, SQL("SELECT doom_unused_parcels()"));
        if (r >= 0)
                r = db_rows(
                        worker->db, &doomed,
                        SQL("SELECT parcels.* FROM parcels JOIN nodes ON nodes.id = node_id WHERE state <> 'ready' AND state = 'doomed' "
                            "AND (node_id = $1 OR removed_at IS NOT NULL OR (parts IS NOT NULL AND NOT is_alive(nodes)))",
                            worker->node.text));
        for_each_item(parcel, doomed) {
                if (r >= 0)
                        r = store_call(worker, STORE_METHOD("Remove"), parcel, NULL, &fault);
                if (r >= 0)
                        r = db_exec(worker->db,
                                    SQL("DELETE FROM parcels WHERE id = $1", field_text(parcel, "id")));
        }
        return r;
}
