/* member.c: brings a node in line with its rack's database when the worker starts, and notices when it no
 * longer is. */
#include "worker/rack/member.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/version.h"
#include "lib/rack/rack.h"
#include "worker/rack/drain.h"
#include "worker/rack/scrub.h"
#include "worker/rack/upkeep.h"
#include "worker/rack/upload.h"

static int load_membership(Worker *worker, json_t **row) {
        return db_row(worker->db, row,
                      SQL("SELECT epoch, fenced_at, removed_at FROM rack LEFT JOIN nodes ON id = $1",
                          worker->node.text));
}

/* Has space-hostd remove every machine, snapshot and volume that the database does not place on this node,
 * and after a fence end all VMs. A node that the database has never heard of keeps everything. */
static int sweep(Worker *worker, bool was_fenced) {
        auto_json json_t *keep = NULL;

        int r = db_row(
                worker->db, &keep,
                SQL("SELECT $2::boolean AS ends_all, "
                    " to_jsonb(ARRAY(SELECT id FROM sandboxes WHERE node_id = $1 AND state <> 'deleted' "
                    "  UNION ALL SELECT id FROM spares WHERE node_id = $1)) AS machines, "
                    " to_jsonb(ARRAY(SELECT id FROM snapshots WHERE node_id = $1 UNION "
                    "  SELECT id FROM holdings WHERE node_id = $1 AND area = 'snapshots')) AS snapshots, "
                    " to_jsonb(ARRAY(SELECT id FROM volumes WHERE node_id = $1)) AS volumes "
                    "FROM nodes WHERE id = $1",
                    worker->node.text, was_fenced));
        return r <= 0 ? r : host_call(HOSTD_METHOD("Sweep"), TAKE_PTR(keep), NULL, &(Fault) {});
}

int member_reconcile(Worker *worker) {
        bool starts_over = file_exists(DISKS_GONE_FLAG);
        auto_json json_t *row = NULL;

        if (!rack_own_node())
                return 0;

        int r = starts_over ? db_exec(worker->db, SQL("SELECT start_over($1)", worker->node.text)) : 0;
        if (r >= 0)
                r = file_remove(DISKS_GONE_FLAG);
        if (r >= 0)
                r = load_membership(worker, &row);
        if (r >= 0)
                r = sweep(worker, field(row, "fenced_at"));
        if (r < 0)
                return log_errno(r, "Cannot bring the node in line with its rack");

        worker->epoch = field_int(row, "epoch");
        if (field(row, "removed_at"))
                return log_errno(-ENODEV, "This node was removed from its rack, and needs a factory reset");
        if (!field(row, "fenced_at"))
                return 0;

        log_warning("This node was fenced, and has ended all its VMs");
        return db_exec(worker->db,
                       SQL("UPDATE nodes SET fenced_at = NULL WHERE id = $1 AND removed_at IS NULL",
                           worker->node.text));
}

static int write_rows(void *userdata) {
        Worker *worker = userdata;
        auto_json json_t *member = json_load_file(MEMBER_FILE, 0, NULL);

        int r = db_queue(worker->db,
                         SQL("UPDATE nodes SET name = $2, address = $3, version = $4, cpu = $5, kit = $6 "
                             "WHERE id = $1",
                             worker->node.text, field_text(member, "name"), field_text(member, "address"),
                             release_version(), worker->cpu, worker->kit));
        if (r < 0)
                return r;

        /* The uploads that were under way ended with the last worker. */
        return db_queue(worker->db, SQL("UPDATE parcels SET state = 'doomed' "
                                        "WHERE state <> 'ready' AND state = 'uploading' AND node_id = $1",
                                        worker->node.text));
}

int member_register(Worker *worker) {
        return rack_own_node() ? db_transact(worker->db, write_rows, worker) : 0;
}

int member_start(Worker *worker) {
        if (!rack_own_node())
                return 0;

        int r = uploader_start(worker);
        if (r >= 0)
                r = upkeep_start(worker);
        if (r >= 0)
                r = scrub_start(worker);
        return r < 0 ? r : drain_start(worker);
}

void member_review(Worker *worker) {
        auto_json json_t *row = NULL;

        if (!rack_own_node() || load_membership(worker, &row) < 0)
                return;
        if (field(row, "fenced_at") || field_int(row, "epoch") != worker->epoch) {
                log_info("Starting again, since %s",
                         field(row, "fenced_at") ? "this node was fenced" : "the database has a new server");
                _exit(EXIT_SUCCESS);
        }

        recurring_task_trigger(&worker->uploader);
        recurring_task_trigger(&worker->drain);
        recurring_task_trigger(&worker->daemon_starter);
        scrub_trigger();
}
