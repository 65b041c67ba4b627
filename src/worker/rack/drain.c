/* drain.c: see drain.h. */
#include "worker/rack/drain.h"

#include "worker/rack/parcels.h"
#include "worker/rack/uploads.h"

#define BATCH_MAX 8
#define POLL_INTERVAL (200 * MSEC)
#define RETRY_DELAY (5 * SEC)

typedef struct Drain {
        Worker *worker;
        Uuid group; /* Of the operations of the sandboxes that are on their way. */
        const json_t *item;
        Uuid snapshot;
        Fault fault;
} Drain;

static const char *const *verbs_of_a_move(const json_t *sandbox) {
        static const char *const running[] = { "suspend", "move", "wake", NULL };
        static const char *const paused[] = { "suspend", "move", "arrive", NULL };
        static const char *const on_disk[] = { "move", "arrive", NULL };
        static const char *const failed[] = { "move", NULL };

        if (field_is(sandbox, "state", "running"))
                return running;
        if (field_is(sandbox, "state", "failed"))
                return failed;
        return field_is(sandbox, "state", "paused") ? paused : on_disk;
}

/* All its operations at once, so that a call which comes meanwhile waits for the wake. Returns 0 for one that
 * is busy.
 */
static int send_off(void *userdata) {
        Drain *drain = userdata;
        const char *id = field_text(drain->item, "id");
        Db *db = drain->worker->db;
        auto_json json_t *row = NULL;

        int r = db_queue(db, SQL("SELECT FROM sandboxes WHERE id = $1 FOR NO KEY UPDATE", id));
        if (r >= 0)
                r = db_row(
                        db, &row,
                        SQL("SELECT id, organization_id, state, " PENDING_VERBS
                            ", room_after(choose_node(wish), wish) >= 0 AS fits "
                            "FROM sandboxes, wish_to_move(sandboxes, NULL, state = 'running') AS wish WHERE id = $1 AND node_id = $2 AND state <> 'deleted'",
                            id, drain->worker->node.text));
        if (r <= 0 || json_array_size(field(row, "pending")) > 0)
                return MIN(r, 0);
        if (!field_bool(row, "fits"))
                return fail(&drain->fault, FAULT_FULL, "no other node has room for sbx_%s", id);

        for (const char *const *verb = verbs_of_a_move(row); r >= 0 && *verb; verb++) {
                Uuid operation = uuid_new();

                r = operation_enqueue_in(db, &drain->group, &operation, row, *verb, "node_drained", NULL);
        }
        return r;
}

static int await_group(Drain *drain) {
        auto_json json_t *failed = NULL;
        Db *db = drain->worker->db;
        int r;

        do {
                task_sleep(POLL_INTERVAL);
                r = db_exec(db, SQL("SELECT FROM operations WHERE group_id = $1 AND completed_at IS NULL",
                                    drain->group.text));
        } while (r > 0);

        if (r >= 0)
                r = db_row(
                        db, &failed,
                        SQL("SELECT sandbox_id, verb, error_message FROM operations WHERE group_id = $1 AND state = 'failed' ORDER BY position",
                            drain->group.text));
        return r <= 0 ? r
                      : fail(&drain->fault, FAULT_RUNTIME, "sbx_%s could not %s: %.400s",
                             field_text(failed, "sandbox_id"), field_text(failed, "verb"),
                             field_text(failed, "error_message"));
}

/* Those of builds and volumes are waited for. Returns 1 while any are left. */
static int move_sandboxes(Drain *drain) {
        Worker *worker = drain->worker;
        auto_json json_t *rows = NULL;

        int r = db_rows(
                worker->db, &rows,
                SQL("SELECT id, is_visible(api) AS moves FROM sandboxes WHERE node_id = $1 AND state <> 'deleted' ORDER BY 2 DESC, accessed_at LIMIT $2",
                    worker->node.text, (int64_t) MIN(worker->slots.limit, BATCH_MAX)));
        if (r <= 0)
                return r < 0 ? r
                             : db_exec(worker->db,
                                       SQL("SELECT FROM builds WHERE node_id = $1 AND state = 'building' LIMIT 1",
                                           worker->node.text));

        drain->group = uuid_new();
        for_each_item(row, rows) {
                drain->item = row;
                if (r >= 0 && field_bool(row, "moves"))
                        r = db_transact(worker->db, send_off, drain);
        }

        int outcome = await_group(drain);
        return r < 0 ? r : outcome < 0 ? outcome : 1;
}

/* Unless it was mounted meanwhile, which the end of the drain would have allowed. */
static int hand_volume_over(void *userdata) {
        Drain *drain = userdata;
        const json_t *volume = drain->item;
        const char *id = field_text(volume, "id"), *organization = field_text(volume, "organization_id");
        Db *db = drain->worker->db;
        auto_json json_t *row = NULL;

        int r = db_row(
                db, &row,
                SQL("SELECT choose_node(jsonb_build_object('disk_mib', size_mib, 'prefers', volume_home(organization_id))) AS node FROM volumes "
                    "WHERE id = $1 AND node_id = $2 AND last_owner_id IS NOT DISTINCT FROM $3 FOR NO KEY UPDATE",
                    id, drain->worker->node.text, field_text(volume, "last_owner_id")));
        if (r <= 0)
                return r;
        if (!field(row, "node"))
                return fail(&drain->fault, FAULT_FULL, "no other node can take the volume %s", id);

        r = admit_to_node(db, (Consumer) { field_text(row, "node"), organization, .id = id },
                          (Shape) { .disk_mib = field_int(volume, "size_mib") }, &drain->fault);
        if (r >= 0)
                r = db_queue(db, SQL("INSERT INTO holdings VALUES ($1, 'volumes', $2) ON CONFLICT DO NOTHING",
                                     drain->worker->node.text, id));
        return r < 0 ? r
                     : db_queue(
                               db,
                               SQL("UPDATE volumes SET node_id = $2, arrives_from = coalesce(arrives_from, $3) WHERE id = $1",
                                   id, field_text(row, "node"), drain->snapshot.text));
}

/* By way of a capture, which counts as used until the volume refers to it. Returns 1 while any are left. */
static int move_volume(Drain *drain) {
        Worker *worker = drain->worker;
        auto_json json_t *volume = NULL;

        int r = db_row(
                worker->db, &volume,
                SQL("SELECT id, organization_id, size_mib, last_owner_id, arrives_from FROM volumes WHERE node_id = $1 AND deleted_at IS NULL LIMIT 1",
                    worker->node.text));
        if (r <= 0)
                return r;

        const char *snapshot = drain->snapshot.text;
        drain->item = volume;
        drain->snapshot = uuid_new();
        if (!field(volume, "arrives_from")) {
                r = db_exec(
                        worker->db,
                        SQL("INSERT INTO snapshots (id, sandbox_id, node_id, template_digest, vcpu, memory_mib, disk_mib, driver, kit, cpu, ancestors, used_at) "
                            "VALUES ($1, $1, $2, '', 0, 0, $3, '', '', '', '[]', now() + interval '1 day') ON CONFLICT DO NOTHING",
                            snapshot, worker->node.text, field_int(volume, "size_mib")));
                if (r >= 0)
                        r = host_call(HOSTD_METHOD("CopyVolume"),
                                      json_merge(json_pick(volume, "id", "size_mib"),
                                                 json_pack("{ss}", "snapshot", snapshot)),
                                      NULL, &drain->fault);
                if (r >= 0)
                        r = parcel_store(worker, SNAPSHOT_NAME(snapshot), &drain->fault);
        }
        if (r >= 0)
                r = db_transact(worker->db, hand_volume_over, drain);

        (void) db_exec(
                worker->db,
                SQL("UPDATE snapshots SET used_at = now() WHERE id = $1 RETURNING pg_notify('garbage', '')",
                    snapshot));
        return r < 0 ? r : 1;
}

static int run(Worker *worker) {
        auto_json json_t *node = NULL;
        Drain drain = { .worker = worker };
        int r = 1;

        while (r > 0) {
                r = db_row(
                        worker->db, &node,
                        SQL("SELECT draining_since FROM nodes WHERE id = $1 AND draining_since IS NOT NULL",
                            worker->node.text));
                if (r <= 0)
                        return r;

                r = move_sandboxes(&drain);
                if (r == 0)
                        r = move_volume(&drain);
        }
        if (r >= 0)
                r = shipping_upload_all(worker, &drain.fault);
        if (r < 0)
                fault_ensure(&drain.fault, r);
        return db_exec(
                worker->db,
                SQL("UPDATE nodes SET draining_since = NULL, drain_problem = $3 WHERE id = $1 AND draining_since = $2",
                    worker->node.text, field_text(node, "draining_since"),
                    r < 0 ? drain.fault.message : NULL));
}

int drain_start(Worker *worker) {
        worker->drain = (Chore) { worker, run, "Cannot drain the node", .retry_delay = RETRY_DELAY };
        return chore_start(&worker->drain);
}
