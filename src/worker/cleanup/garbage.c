/* garbage.c: see garbage.h. */
#include "worker/cleanup/garbage.h"

#include "lib/base/text.h"
#include "worker/snapshots/base.h"
#include "worker/snapshots/save.h"

/* The area has the name of its table. */
static int remove_stored(Worker *worker, const char *area, const Query *query) {
        auto_json json_t *rows = NULL;
        Fault fault = {};

        int r = db_rows(worker->db, &rows, query);
        for_each_item(row, rows) {
                if (r >= 0)
                        r = host_call(HOSTD_METHOD("RemoveStored"),
                                      json_pack("{ss sO}", "area", area, "id", field(row, "id")), NULL,
                                      &fault);
                if (r >= 0)
                        r = db_exec(worker->db,
                                    SQL(FORMAT("DELETE FROM %s WHERE id = $1", area), field_text(row, "id")));
        }
        return r;
}

static int collect(Worker *worker) {
        int r = remove_stored(worker, "volumes",
                              SQL("SELECT id FROM volumes WHERE deleted_at IS NOT NULL AND node_id = $1",
                                  worker->node.text));

        if (r >= 0)
                r = remove_stored(
                        worker, "blobs",
                        SQL("SELECT id FROM blobs WHERE expires_at <= now() AND coalesce(node_id = $1, true)",
                            worker->node.text));
        if (r >= 0)
                r = snapshot_remove_selected(
                        worker, SQL("SELECT id FROM unused_captures WHERE node_id = $1", worker->node.text));
        return r < 0 ? r : base_collect(worker, false);
}

int garbage_start(Worker *worker) {
        worker->garbage = (Chore) { worker, collect, "Cannot remove what is unused", .retry_delay = MINUTE };
        return chore_start(&worker->garbage);
}

void garbage_announce(Worker *worker) {
        chore_poke(&worker->garbage);
        chore_poke(&worker->tidying);
}
