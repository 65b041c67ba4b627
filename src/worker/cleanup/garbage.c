/* garbage.c: removes what the database says is unused, always the files first and then the row. */
#include "worker/cleanup/garbage.h"

#include "worker/snapshots/base.h"
#include "worker/snapshots/save.h"

/* Nothing announces that an upload has expired, and it is charged until it is removed. */
#define COLLECT_INTERVAL (10 * MINUTE)

/* About as long as btrfs takes to show the room that an eviction has made. */
#define EVICT_INTERVAL (20 * SEC)

static int remove_files(const char *area, const char *id) {
        return host_call(HOSTD_METHOD("RemoveStored"), json_pack("{ss ss}", "area", area, "id", id), NULL,
                         &(Fault) {});
}

static int remove_deleted_volumes(Worker *worker) {
        auto_json json_t *rows = NULL;

        int r = db_rows(worker->db, &rows,
                        SQL("SELECT id FROM volumes WHERE deleted_at IS NOT NULL AND node_id = $1",
                            worker->node.text));
        for_each_item(row, rows) {
                if (r >= 0)
                        r = remove_files("volumes", field_text(row, "id"));
                if (r >= 0)
                        r = db_exec(worker->db,
                                    SQL("DELETE FROM volumes WHERE id = $1", field_text(row, "id")));
        }
        return r;
}

static int remove_expired_blobs(Worker *worker) {
        auto_json json_t *rows = NULL;

        int r = db_rows(worker->db, &rows,
                        SQL("SELECT id FROM blobs WHERE expires_at <= now() AND coalesce(node_id = $1, true)",
                            worker->node.text));
        for_each_item(row, rows) {
                if (r >= 0)
                        r = remove_files("blobs", field_text(row, "id"));
                if (r >= 0)
                        r = db_exec(worker->db,
                                    SQL("DELETE FROM blobs WHERE id = $1", field_text(row, "id")));
        }
        return r;
}

static int collect(Worker *worker) {
        int r = remove_deleted_volumes(worker);

        if (r >= 0)
                r = remove_expired_blobs(worker);
        if (r >= 0)
                r = snapshot_remove_selected(
                        worker, SQL("SELECT id FROM unused_captures WHERE node_id = $1", worker->node.text));
        return r < 0 ? r : base_collect(worker, false);
}

static int evict_imports(Worker *worker) {
        return db_exec(worker->db, SQL("SELECT evict_imports($1)", worker->node.text));
}

int garbage_start(Worker *worker) {
        worker->import_evictor = (RecurringTask) { worker, evict_imports, "Cannot evict unused images",
                                                   .retry_delay = MINUTE, .interval = EVICT_INTERVAL };
        int r = recurring_task_start(&worker->import_evictor);
        if (r < 0)
                return r;

        worker->garbage_collector = (RecurringTask) { worker, collect, "Cannot remove what is unused",
                                                      .retry_delay = MINUTE, .interval = COLLECT_INTERVAL };
        return recurring_task_start(&worker->garbage_collector);
}

void garbage_announce(Worker *worker) {
        recurring_task_trigger(&worker->garbage_collector);
        recurring_task_trigger(&worker->rack_upkeep);
}
