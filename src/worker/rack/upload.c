/* upload.c: uploads a directory as its difference from a parent, which is uploaded first in the same way.
 *
 * A snapshot's row lists its ancestors, nearest first, and ends the list with a stock template. The parent
 * is the first of them that the pool still has, so the recursion is at most as deep as that short list. */
#include "worker/rack/upload.h"

#include "lib/egress/sealed.h"
#include "worker/operations/runner.h"

#define UPLOAD_TRIES 3
#define RETRY_DELAY (10 * SEC)

static int ensure_stored(Worker *worker, const char *name, const json_t *ancestors, Fault *fault);

/* Adds the row of a new parcel, with a key of its own, which is sealed if the rack seals its secrets. */
static int insert_parcel(Worker *worker, const Uuid *id, const char *name, const char *parent,
                         const char *kit, json_t **ret, Fault *fault) {
        Secret secret = secret_new();
        auto_json json_t *key = json_pack("{ss}", "key", secret.text);
        Sealer sealer;

        int r = key ? sealer_load(worker->db, &sealer, fault) : -ENOMEM;
        if (r >= 0)
                r = field_seal(&sealer, SECRET_STORE, id->text, key, "key");
        if (r < 0)
                return r;

        /* The update changes nothing. It makes a statement that is sent twice return the row again. */
        return db_row(worker->db, ret,
                      SQL("INSERT INTO parcels (id, name, parent, kit, node_id, key, sealed_key) "
                          "VALUES ($1, $2, $3, 'kits/' || nullif($4, ''), $5, "
                          " coalesce($6::jsonb->>'key', ''), $6->>'sealed_key') "
                          "ON CONFLICT (id) DO UPDATE SET name = $2 RETURNING *",
                          id->text, name, parent, kit, worker->node.text, key));
}

/* The parcel's row comes before the uploads of its parent and its kit, since it is what keeps those from
 * being doomed as unused. */
static int upload_once(Worker *worker, const char *name, const json_t *ancestors, const char *kit,
                       Fault *fault) {
        auto_json json_t *parcel = NULL, *remaining = json_copy((json_t *) ancestors);
        auto_reply IpcReply outcome = {};
        Uuid id = uuid_new();

        while (json_array_size(remaining) > 0 && !pool_has(json_string_value(json_array_get(remaining, 0))))
                json_array_remove(remaining, 0);

        int r = insert_parcel(worker, &id, name, json_string_value(json_array_get(remaining, 0)), kit,
                              &parcel, fault);
        json_array_remove(remaining, 0);
        if (r >= 0 && field(parcel, "parent"))
                r = ensure_stored(worker, field_text(parcel, "parent"), remaining, fault);
        if (r >= 0 && field(parcel, "kit"))
                r = ensure_stored(worker, field_text(parcel, "kit"), NULL, fault);
        if (r >= 0)
                r = parcel_call_store(worker, STORE_METHOD("Put"), parcel, &outcome, fault);
        if (r >= 0)
                r = holding_record(worker, name);
        if (r >= 0)
                r = parcel_mark_ready(worker, parcel, outcome.body);
        if (r > 0)
                return 0;

        (void) db_exec(
                worker->db,
                SQL("UPDATE parcels SET state = 'doomed' WHERE id = $1 RETURNING pg_notify('garbage', '')",
                    id.text));
        return r < 0 ? r : -ECANCELED;
}

/* The pool may still have a snapshot whose row is gone. Its ancestors are then the ones given, which are the
 * rest of its child's list. */
static int ensure_stored(Worker *worker, const char *name, const json_t *ancestors, Fault *fault) {
        const char *lock_name = FORMAT("upload of %s", name);
        auto_json json_t *row = NULL;
        auto_waiter Waiter lock;

        waiter_lock(&lock, &worker->pool_locks, lock_name);
        int r = parcel_is_stored(worker, name);
        if (r != 0)
                return MIN(r, 0);

        r = db_row(
                worker->db, &row,
                SQL("SELECT kit, "
                    " coalesce(ancestors, jsonb_build_array('templates/' || template_digest)) AS ancestors "
                    "FROM snapshots WHERE id = $1",
                    snapshot_id_in(name)));
        if (r < 0)
                return r;

        /* The parent may be removed from the pool at any time. The next try then takes an older ancestor. */
        r = -ENOENT;
        for (int tries = 0; r == -ENOENT && tries < UPLOAD_TRIES; tries++) {
                *fault = (Fault) {};
                r = upload_once(worker, name, row ? field(row, "ancestors") : ancestors,
                                field_text(row, "kit"), fault);
        }
        return r;
}

int parcel_upload(Worker *worker, const char *name, Fault *fault) {
        return ensure_stored(worker, name, NULL, fault);
}

/* Puts a damaged parcel's own parts back if it can, and otherwise replaces the parcel. */
static int mend(Worker *worker, const json_t *parcel, Fault *fault) {
        int r = parcel_call_store(worker, STORE_METHOD("Mend"), parcel, NULL, fault);
        if (r == -ESTALE) {
                *fault = (Fault) {};
                return parcel_upload(worker, field_text(parcel, "name"), fault);
        }
        if (r >= 0)
                r = parcel_mark_ready(worker, parcel, NULL);
        if (r != 0)
                return MIN(r, 0);

        /* The parcel has fallen out of use meanwhile. If it was removed too, nothing else would remove these
         * parts. */
        r = db_exec(worker->db,
                    SQL("SELECT FROM parcels WHERE id = $1 AND state <> 'doomed'", field_text(parcel, "id")));
        return r != 0 ? MIN(r, 0) : parcel_call_store(worker, STORE_METHOD("Remove"), parcel, NULL, fault);
}

static int upload_snapshot(Worker *worker, const json_t *row, Fault *fault) {
        return parcel_upload(worker, field_text(row, "name"), fault);
}

/* Does the work for each row whose directory the pool has. Returns FAULTED at once if the store cannot be
 * used. */
static int for_each_directory(Worker *worker, const Query *query,
                              int (*work)(Worker *worker, const json_t *row, Fault *fault), Fault *fault) {
        auto_json json_t *rows = NULL;

        int result = db_rows(worker->db, &rows, query);
        for_each_item(row, rows) {
                const char *name = field_text(row, "name");
                Fault why = {};

                /* A directory that has been removed meanwhile is no failure. */
                int r = pool_has(name) ? work(worker, row, &why) : 0;
                if (r < 0 && pool_has(name)) {
                        fault_ensure(&why, r);
                        *fault = why;
                        result = r;
                        if (r == FAULTED)
                                break;
                }

                /* The sandbox's runner can remove its previous snapshot now. */
                runner_notify(worker, field_text(row, "sandbox_id"));
        }
        return MIN(result, 0);
}

/* Repairs come first, since a wake on another node may be waiting for one. */
int upload_pending(Worker *worker, Fault *fault) {
        int mended = for_each_directory(
                worker,
                SQL("SELECT parcel.*, (SELECT sandbox_id FROM snapshots WHERE kind = 'sandbox' "
                    " AND id = CAST(substring(name FROM '^snapshots/(.*)') AS uuid)) "
                    "FROM parcels_to_mend($1) AS parcel",
                    worker->node.text),
                mend, fault);
        if (mended == FAULTED)
                return mended;

        int uploaded = for_each_directory(
                worker,
                SQL("SELECT 'snapshots/' || id AS name, nullif(sandbox_id, id) AS sandbox_id "
                    "FROM unstored_snapshots "
                    "WHERE node_id = $1 AND EXISTS (SELECT FROM rack WHERE store IS NOT NULL) "
                    "ORDER BY created_at",
                    worker->node.text),
                upload_snapshot, fault);
        return uploaded < 0 ? uploaded : mended;
}

static int run_uploader(Worker *worker) {
        Fault fault = {};

        int r = upload_pending(worker, &fault);
        (void) db_exec(worker->db, SQL("UPDATE nodes SET store_problem = $2 "
                                       "WHERE id = $1 AND store_problem IS DISTINCT FROM $2",
                                       worker->node.text, r < 0 ? fault.message : NULL));
        return r;
}

int uploader_start(Worker *worker) {
        worker->uploader = (RecurringTask) { worker, run_uploader, "Cannot upload to the store",
                                             .retry_delay = RETRY_DELAY };
        return recurring_task_start(&worker->uploader);
}
