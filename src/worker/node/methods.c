/* methods.c: the worker's Varlink methods.
 *
 * Drain suspends every sandbox of the node before it powers off, and Wake restores those that were running
 * when it is back. Emptying a node of a rack is another matter, which rack/drain.c handles. */
#include "worker/node/methods.h"

#include "lib/base/log.h"
#include "lib/model/admission.h"
#include "worker/snapshots/trial.h"
#include "worker/worker.h"

static int queue_suspends(void *userdata) {
        Worker *worker = userdata;
        auto_json json_t *rows = NULL;

        int r = db_rows(worker->db, &rows,
                        SQL("SELECT id FROM sandboxes "
                            "WHERE id IN (SELECT id FROM resident_sandboxes WHERE node_id = $1) "
                            "ORDER BY id FOR NO KEY UPDATE",
                            worker->node.text));
        for_each_item(row, rows) {
                Uuid sandbox;

                if (r >= 0)
                        r = uuid_parse(field_text(row, "id"), &sandbox);
                if (r >= 0)
                        r = operation_queue(worker->db, &(NewOperation) { uuid_new(), &sandbox, VERB_SUSPEND,
                                                                          .reason = REASON_NODE_SHUTDOWN });
        }
        return r;
}

/* Returns once no sandbox of the node has an operation left. */
static int method_drain(void *userdata, const json_t *, IpcReply *, Fault *) {
        Worker *worker = userdata;

        int r = db_transact(worker->db, queue_suspends, worker);
        while (r >= 0) {
                r = db_exec(worker->db,
                            SQL("SELECT FROM operations JOIN sandboxes ON sandboxes.id = sandbox_id "
                                "WHERE completed_at IS NULL AND node_id = $1 LIMIT 1",
                                worker->node.text));
                if (r <= 0)
                        break;
                (void) wait_queue_wait(&worker->progress, after(SEC));
        }
        return r;
}

typedef struct Waking {
        Worker *worker;
        const char *sandbox;
        Uuid operation;
} Waking;

/* A sandbox that was paused at the shutdown stays suspended, since waking it would run it. */
#define WAS_RUNNING_AT_SHUTDOWN                                                                              \
        "state = 'suspended' AND state_reason = 'node_shutdown' AND EXISTS ("                                \
        " SELECT FROM sandbox_transitions "                                                                  \
        " WHERE sandbox_id = sandboxes.id AND operation_id = state_operation_id AND from_state = 'running')"

static int queue_wake(void *userdata) {
        const Waking *waking = userdata;
        Db *db = waking->worker->db;
        auto_sandbox Sandbox sandbox = {};
        Fault fault = {};

        int r = db_exec(db, SQL("SELECT FROM sandboxes WHERE id = $1 FOR NO KEY UPDATE", waking->sandbox));
        if (r >= 0)
                r = sandbox_fetch(db, &sandbox,
                                  SQL("SELECT *, " PENDING_VERBS
                                      " FROM sandboxes WHERE id = $1 AND " WAS_RUNNING_AT_SHUTDOWN,
                                      waking->sandbox));
        if (r <= 0 || sandbox.queue.length > 0)
                return r;

        r = admit_wake(db, &sandbox, &fault);
        if (r == FAULTED) {
                log_warning("The sandbox %s stays suspended: %s", waking->sandbox, fault.message);
                return 0;
        }
        if (r < 0)
                return r;

        return operation_queue(db, &(NewOperation) { waking->operation, &sandbox.id, VERB_WAKE,
                                                     .reason = REASON_NODE_STARTED });
}

/* The sandboxes that were used last come first, in case the node no longer has room for all. */
static int method_wake(void *userdata, const json_t *, IpcReply *, Fault *) {
        Worker *worker = userdata;
        auto_json json_t *rows = NULL;

        int r = db_rows(worker->db, &rows,
                        SQL("SELECT id FROM sandboxes WHERE node_id = $1 AND " WAS_RUNNING_AT_SHUTDOWN
                            " ORDER BY accessed_at DESC",
                            worker->node.text));
        for_each_item(row, rows)
                if (r >= 0)
                        r = db_transact(worker->db, queue_wake,
                                        &(Waking) { worker, field_text(row, "id"), uuid_new() });
        return r;
}

static int method_describe(void *userdata, const json_t *, IpcReply *reply, Fault *) {
        Worker *worker = userdata;

        return db_row(worker->db, &reply->body,
                      SQL("SELECT ready, driver, driver_reason, "
                          " (SELECT count(*) FROM sandboxes "
                          "  WHERE node_id = $1 AND state <> 'deleted' AND state <> 'failed') AS sandboxes, "
                          " (SELECT count(*) FROM resident_sandboxes WHERE node_id = $1) AS resident "
                          "FROM nodes WHERE id = $1",
                          worker->node.text));
}

const IpcMethod worker_methods[] = {
        { .name = WORKER_METHOD("CheckSavedMemory"), .handler = method_check_saved_memory },
        { .name = WORKER_METHOD("Describe"), .handler = method_describe },
        { .name = WORKER_METHOD("Drain"), .handler = method_drain },
        { WORKER_METHOD("GetMetrics"), ipc_method_get_metrics, { "space-api" } },
        { .name = WORKER_METHOD("Wake"), .handler = method_wake },
        {},
};
