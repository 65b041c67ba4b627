/* drain.c: moves a node's sandboxes to other nodes, a batch at a time, then its volumes, one at a time.
 *
 * A sandbox moves by ordinary operations in its own queue (see operations/move.c), so the drain only queues
 * them and waits. It keeps no state of its own: a worker that is restarted goes on with whatever is still on
 * the node. */
#include "worker/rack/drain.h"

#include "lib/model/admission.h"
#include "worker/rack/upload.h"

#define BATCH_MAX 8
#define POLL_INTERVAL (200 * MSEC)
#define RETRY_DELAY (5 * SEC)

typedef struct Drain {
        Worker *worker;
        Uuid group;         /* Shared by the operations of the current batch. */
        const json_t *item; /* The row of the sandbox or the volume that a transaction is about. */
        Uuid snapshot;      /* The capture that carries that volume. */
        Fault fault;
} Drain;

/* The list ends with VERB_NONE. Its last verb runs on the new node, and waits for the files to arrive. */
static const Verb *verbs_of_a_move(SandboxState state) {
        static const Verb running[] = { VERB_SUSPEND, VERB_MOVE, VERB_WAKE, VERB_NONE };
        static const Verb paused[] = { VERB_SUSPEND, VERB_MOVE, VERB_ARRIVE, VERB_NONE };
        static const Verb on_disk[] = { VERB_MOVE, VERB_ARRIVE, VERB_NONE };
        static const Verb without_files[] = { VERB_MOVE, VERB_NONE };

        switch (state) {
        case STATE_RUNNING:
                return running;
        case STATE_PAUSED:
                return paused;
        case STATE_FAILED:
                return without_files;
        default:
                return on_disk;
        }
}

/* Queues all of a move's operations at once, so that a call which comes meanwhile waits for the wake at their
 * end. A sandbox that has operations queued already is left for a later batch. */
static int queue_move(void *userdata) {
        Drain *drain = userdata;
        const char *id = field_text(drain->item, "id");
        Db *db = drain->worker->db;
        auto_sandbox Sandbox sandbox = {};

        int r = db_queue(db, SQL("SELECT FROM sandboxes WHERE id = $1 FOR NO KEY UPDATE", id));
        if (r >= 0)
                r = sandbox_fetch(
                        db, &sandbox,
                        SQL("SELECT sandboxes.*, " PENDING_VERBS ", "
                            " room_after(choose_node(needs), needs) >= 0 AS fits "
                            "FROM sandboxes, wish_to_move(sandboxes, NULL, state = 'running') AS needs "
                            "WHERE id = $1 AND node_id = $2 AND state <> 'deleted'",
                            id, drain->worker->node.text));
        if (r <= 0 || sandbox.queue.length > 0)
                return MIN(r, 0);
        if (!field_bool(sandbox.row, "fits"))
                return fail(&drain->fault, FAULT_FULL, "no other node has room for sbx_%s", id);

        for (const Verb *verb = verbs_of_a_move(sandbox.state); r >= 0 && *verb != VERB_NONE; verb++)
                r = operation_queue(db, &(NewOperation) { uuid_new(), &sandbox.id, *verb, REASON_NODE_DRAINED,
                                                          .group = &drain->group });
        return r;
}

/* Waits until the batch's operations have ended, and fails with the first of them that failed. */
static int await_batch(Drain *drain) {
        auto_operation Operation failed = {};
        Db *db = drain->worker->db;
        int r;

        do {
                task_sleep(POLL_INTERVAL);
                r = db_exec(db, SQL("SELECT FROM operations WHERE group_id = $1 AND completed_at IS NULL",
                                    drain->group.text));
        } while (r > 0);

        if (r >= 0)
                r = operation_fetch(db, &failed,
                                    SQL("SELECT * FROM operations WHERE group_id = $1 AND state = 'failed' "
                                        "ORDER BY position",
                                        drain->group.text));
        if (r <= 0)
                return r;

        return fail(&drain->fault, FAULT_RUNTIME, "sbx_%s could not %s: %.400s", failed.sandbox.text,
                    failed.verb_name, failed.error_message);
}

/* Moves one batch. The node's hidden sandboxes and its builds do not move, and are waited for. Returns 1
 * while any sandbox or build is left. */
static int move_sandboxes(Drain *drain) {
        Worker *worker = drain->worker;
        auto_json json_t *rows = NULL;

        int r = db_rows(worker->db, &rows,
                        SQL("SELECT id, is_visible(api) AS moves FROM sandboxes "
                            "WHERE node_id = $1 AND state <> 'deleted' ORDER BY 2 DESC, accessed_at LIMIT $2",
                            worker->node.text, (int64_t) MIN(worker->slots.limit, BATCH_MAX)));
        if (r < 0)
                return r;
        if (r == 0)
                return db_exec(worker->db,
                               SQL("SELECT FROM builds WHERE node_id = $1 AND state = 'building' LIMIT 1",
                                   worker->node.text));

        drain->group = uuid_new();
        for_each_item(row, rows) {
                drain->item = row;
                if (r >= 0 && field_bool(row, "moves"))
                        r = db_transact(worker->db, queue_move, drain);
        }

        int outcome = await_batch(drain);
        return r < 0 ? r : outcome < 0 ? outcome : 1;
}

/* Does nothing if the volume has been mounted since it was copied, which is possible if the drain was called
 * off meanwhile. */
static int give_volume_to_other_node(void *userdata) {
        Drain *drain = userdata;
        const json_t *volume = drain->item;
        const char *id = field_text(volume, "id"), *organization = field_text(volume, "organization_id");
        Db *db = drain->worker->db;
        auto_json json_t *row = NULL;

        int r = db_row(db, &row,
                       SQL("SELECT choose_node(jsonb_build_object('disk_mib', size_mib, "
                           " 'prefers', volume_home(organization_id))) AS node FROM volumes "
                           "WHERE id = $1 AND node_id = $2 AND last_owner_id IS NOT DISTINCT FROM $3 "
                           "FOR NO KEY UPDATE",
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
        if (r < 0)
                return r;

        return db_queue(db, SQL("UPDATE volumes SET node_id = $2, arrives_from = coalesce(arrives_from, $3) "
                                "WHERE id = $1",
                                id, field_text(row, "node"), drain->snapshot.text));
}

/* Copies the volume into a capture, and uploads that. The capture's used_at lies ahead, so that it is not
 * collected before the volume's row refers to it. */
static int upload_volume(Drain *drain, const json_t *volume) {
        Worker *worker = drain->worker;
        const char *snapshot = drain->snapshot.text;

        int r = db_exec(
                worker->db,
                SQL("INSERT INTO snapshots (id, sandbox_id, node_id, template_digest, vcpu, memory_mib, "
                    " disk_mib, driver, kit, cpu, ancestors, used_at) "
                    "VALUES ($1, $1, $2, '', 0, 0, $3, '', '', '', '[]', now() + interval '1 day') "
                    "ON CONFLICT DO NOTHING",
                    snapshot, worker->node.text, field_int(volume, "size_mib")));
        if (r >= 0)
                r = host_call(HOSTD_METHOD("CopyVolume"),
                              json_merge(json_pick(volume, "id", "size_mib"),
                                         json_pack("{ss}", "snapshot", snapshot)),
                              NULL, &drain->fault);
        return r < 0 ? r : parcel_upload(worker, SNAPSHOT_NAME(snapshot), &drain->fault);
}

/* Moves one volume. Returns 1, or 0 if none is left. */
static int move_volume(Drain *drain) {
        Worker *worker = drain->worker;
        auto_json json_t *volume = NULL;

        int r = db_row(worker->db, &volume,
                       SQL("SELECT id, organization_id, size_mib, last_owner_id, arrives_from FROM volumes "
                           "WHERE node_id = $1 AND deleted_at IS NULL LIMIT 1",
                           worker->node.text));
        if (r <= 0)
                return r;

        /* A volume that has not arrived here yet is in the store already. */
        drain->item = volume;
        drain->snapshot = uuid_new();
        if (!field(volume, "arrives_from"))
                r = upload_volume(drain, volume);
        if (r >= 0)
                r = db_transact(worker->db, give_volume_to_other_node, drain);

        /* From now on the capture is collected as soon as the volume does not refer to it. */
        (void) db_exec(
                worker->db,
                SQL("UPDATE snapshots SET used_at = now() WHERE id = $1 RETURNING pg_notify('garbage', '')",
                    drain->snapshot.text));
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
                r = upload_pending(worker, &drain.fault);
        if (r < 0)
                fault_ensure(&drain.fault, r);
        return db_exec(worker->db, SQL("UPDATE nodes SET draining_since = NULL, drain_problem = $3 "
                                       "WHERE id = $1 AND draining_since = $2",
                                       worker->node.text, field_text(node, "draining_since"),
                                       r < 0 ? drain.fault.message : NULL));
}

int drain_start(Worker *worker) {
        worker->drain = (RecurringTask) { worker, run, "Cannot drain the node", .retry_delay = RETRY_DELAY };
        return recurring_task_start(&worker->drain);
}
