/* uploads.c: see uploads.h. */
#include "worker/rack/uploads.h"

#include "worker/operations/runner.h"
#include "worker/rack/parcels.h"

#define RETRY_DELAY (10 * SEC)

int shipping_upload_all(Worker *worker, Fault *fault) {
        auto_json json_t *rows = NULL;

        int result = db_rows(
                worker->db, &rows,
                SQL("SELECT name, NULL::uuid AS sandbox_id, timestamptz 'epoch' AS created_at FROM parcels WHERE state <> 'ready' AND state = 'damaged' UNION ALL "
                    "SELECT 'snapshots/' || id, nullif(sandbox_id, id), created_at FROM unstored_snapshots "
                    "WHERE node_id = $1 AND EXISTS (SELECT FROM rack WHERE store IS NOT NULL) ORDER BY created_at",
                    worker->node.text));
        for_each_item(row, rows) {
                const char *name = field_text(row, "name");
                Fault own = {};

                /* One that has been removed meanwhile is no failure. */
                int r = pool_has(name) ? parcel_store(worker, name, &own) : 0;
                if (r < 0 && pool_has(name)) {
                        fault_ensure(&own, r);
                        *fault = own;
                        result = r;
                        if (r == FAULTED)
                                break;
                }

                /* Its earlier snapshot can go now. */
                runner_poke(worker, field_text(row, "sandbox_id"));
        }
        return MIN(result, 0);
}

static int upload(Worker *worker) {
        Fault fault = {};

        int r = shipping_upload_all(worker, &fault);
        (void) db_exec(
                worker->db,
                SQL("UPDATE nodes SET store_problem = $2 WHERE id = $1 AND store_problem IS DISTINCT FROM $2",
                    worker->node.text, r < 0 ? fault.message : NULL));
        return r;
}

static int land_volume(Worker *worker, const json_t *volume) {
        const char *snapshot = field_text(volume, "arrives_from");
        auto_waiter Waiter lock = {};
        Fault fault = {};

        int r = parcel_provide(worker, SNAPSHOT_NAME(snapshot), &fault);
        if (r < 0)
                return r;

        waiter_lock(&lock, &worker->pool_locks, ARRIVALS);
        r = host_call(
                HOSTD_METHOD("CopyVolume"),
                json_pack("{sO ss sb}", "id", field(volume, "id"), "snapshot", snapshot, "restores", true),
                NULL, &fault);
        return r < 0 ? r
                     : db_exec(worker->db,
                               SQL("UPDATE volumes SET arrives_from = NULL WHERE id = $1 AND node_id = $2",
                                   field_text(volume, "id"), worker->node.text));
}

static int remove_from_pool(const char *area, const char *id) {
        Fault fault = {};

        if (streq(area, "snapshots"))
                return host_call(HOSTD_METHOD("RemoveSnapshot"), json_pack("{ss}", "snapshot", id), NULL,
                                 &fault);
        if (streq(area, "machines"))
                return host_call(HOSTD_METHOD("RemoveMachine"), json_pack("{ss}", "machine", id), NULL,
                                 &fault);
        return host_call(HOSTD_METHOD("RemoveStored"), json_pack("{ss ss}", "id", id, "area", area), NULL,
                         &fault);
}

/* It looks again under the lock, since what has left may be on its way back. */
static int let_go(Worker *worker, const json_t *holding) {
        const char *area = field_text(holding, "area"), *id = field_text(holding, "id");
        const char *key = streq(area, "snapshots") ? SNAPSHOT_NAME(id) : ARRIVALS;
        auto_waiter Waiter lock;

        waiter_lock(&lock, &worker->pool_locks, key);
        int r = db_exec(worker->db,
                        SQL("SELECT FROM unused_holdings WHERE node_id = $1 AND area = $2 AND id = $3",
                            worker->node.text, area, id));
        if (r <= 0)
                return r;

        r = remove_from_pool(area, id);
        return r < 0 ? r
                     : db_exec(worker->db,
                               SQL("DELETE FROM holdings WHERE node_id = $1 AND area = $2 AND id = $3",
                                   worker->node.text, area, id));
}

static int for_each_row(Worker *worker, const char *statement,
                        int (*work)(Worker *worker, const json_t *row)) {
        auto_json json_t *rows = NULL;

        int result = db_rows(worker->db, &rows, SQL(statement, worker->node.text));
        for_each_item(row, rows) {
                int r = work(worker, row);

                result = MIN(result, r);
        }
        return result;
}

/* A volume that has an owner arrives with that. */
static int tidy(Worker *worker) {
        int landed = for_each_row(
                worker,
                "SELECT volumes.id, arrives_from FROM volumes JOIN snapshots ON snapshots.id = arrives_from AND sandbox_id = arrives_from WHERE volumes.node_id = $1 AND deleted_at IS NULL",
                land_volume);
        int dropped = for_each_row(worker, "SELECT * FROM unused_holdings WHERE node_id = $1", let_go);
        int purged = parcels_purge(worker);

        return MIN(MIN(landed, dropped), purged);
}

int shipping_start(Worker *worker) {
        worker->uploads =
                (Chore) { worker, upload, "Cannot upload to the store", .retry_delay = RETRY_DELAY };
        worker->tidying =
                (Chore) { worker, tidy, "Cannot tidy the pool and the store", RETRY_DELAY, .is_paced = true };

        int r = chore_start(&worker->uploads);
        return r < 0 ? r : chore_start(&worker->tidying);
}
