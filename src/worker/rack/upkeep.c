/* upkeep.c: three passes over the database's rows. A failure with one volume or holding stops no other. */
#include "worker/rack/upkeep.h"

#include "worker/rack/download.h"

#define RETRY_DELAY (10 * SEC)

static int for_each_row(Worker *worker, const Query *query, int (*work)(Worker *worker, const json_t *row)) {
        auto_json json_t *rows = NULL;

        int result = db_rows(worker->db, &rows, query);
        for_each_item(row, rows) {
                int r = work(worker, row);

                result = MIN(result, r);
        }
        return result;
}

static int receive_volume(Worker *worker, const json_t *volume) {
        const char *id = field_text(volume, "id"), *snapshot = field_text(volume, "arrives_from");
        auto_waiter Waiter lock = {};
        Fault fault = {};

        int r = parcel_ensure_local(worker, SNAPSHOT_NAME(snapshot), &fault);
        if (r < 0)
                return r;

        waiter_lock(&lock, &worker->pool_locks, ARRIVALS_LOCK);
        r = host_call(HOSTD_METHOD("CopyVolume"),
                      json_pack("{ss ss sb}", "id", id, "snapshot", snapshot, "restores", true), NULL,
                      &fault);
        if (r < 0)
                return r;

        return db_exec(worker->db,
                       SQL("UPDATE volumes SET arrives_from = NULL WHERE id = $1 AND node_id = $2", id,
                           worker->node.text));
}

/* A volume that moves alone comes in a capture. One that is mounted comes in its sandbox's snapshot, and
 * arrives with that sandbox. */
static int receive_volumes(Worker *worker) {
        return for_each_row(
                worker,
                SQL("SELECT volumes.id, arrives_from FROM volumes "
                    " JOIN snapshots ON snapshots.id = arrives_from AND snapshots.kind = 'capture' "
                    "WHERE volumes.node_id = $1 AND deleted_at IS NULL",
                    worker->node.text),
                receive_volume);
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

static int remove_holding(Worker *worker, const json_t *holding) {
        const char *area = field_text(holding, "area"), *id = field_text(holding, "id");
        const char *lock_name = streq(area, "snapshots") ? SNAPSHOT_NAME(id) : ARRIVALS_LOCK;
        auto_waiter Waiter lock;

        /* What has left this node may be on its way back, so the holding is checked again under the lock. */
        waiter_lock(&lock, &worker->pool_locks, lock_name);
        int r = db_exec(worker->db,
                        SQL("SELECT FROM unused_holdings WHERE node_id = $1 AND area = $2 AND id = $3",
                            worker->node.text, area, id));
        if (r <= 0)
                return r;

        r = remove_from_pool(area, id);
        if (r < 0)
                return r;

        return db_exec(worker->db, SQL("DELETE FROM holdings WHERE node_id = $1 AND area = $2 AND id = $3",
                                       worker->node.text, area, id));
}

static int remove_unused_holdings(Worker *worker) {
        return for_each_row(worker,
                            SQL("SELECT * FROM unused_holdings WHERE node_id = $1", worker->node.text),
                            remove_holding);
}

/* Each node removes the parcels that it uploaded, and the finished ones of nodes that are away. An unfinished
 * upload is left to its own node until that is removed from the rack, since the node may only be cut off from
 * the database, and still be sending a part. */
static int remove_unused_parcels(Worker *worker) {
        auto_json json_t *doomed = NULL;

        int r = db_exec(worker->db, SQL("SELECT doom_unused_parcels()"));
        if (r >= 0)
                r = db_rows(worker->db, &doomed,
                            SQL("SELECT parcels.* FROM parcels JOIN nodes ON nodes.id = node_id "
                                "WHERE state <> 'ready' AND state = 'doomed' AND (node_id = $1 "
                                " OR removed_at IS NOT NULL OR (parts IS NOT NULL AND NOT is_alive(nodes)))",
                                worker->node.text));
        if (r < 0)
                return r;

        /* A store that is down ends the pass, and one that only refuses to tell of an object does not. */
        int result = 0;
        for_each_item(parcel, doomed) {
                r = parcel_call_store(worker, STORE_METHOD("Remove"), parcel, NULL, &(Fault) {});
                if (r >= 0)
                        r = db_exec(worker->db,
                                    SQL("DELETE FROM parcels WHERE id = $1", field_text(parcel, "id")));
                if (r < 0 && r != -EACCES)
                        return r;
                result = MIN(result, r);
        }
        return result;
}

static int run(Worker *worker) {
        int volumes = receive_volumes(worker);
        int holdings = remove_unused_holdings(worker);
        int parcels = remove_unused_parcels(worker);

        return MIN(MIN(volumes, holdings), parcels);
}

int upkeep_start(Worker *worker) {
        worker->rack_upkeep = (RecurringTask) { worker, run, "Cannot tidy the pool and the store",
                                                RETRY_DELAY, .is_paced = true };
        return recurring_task_start(&worker->rack_upkeep);
}
