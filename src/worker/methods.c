/* methods.c: see methods.h. */
#include "worker/methods.h"

#include "lib/base/log.h"
#include "worker/worker.h"

static int enqueue_suspends(void *userdata) {
        Worker *worker = userdata;
        auto_json json_t *rows = NULL;

        int r = db_rows(worker->db, &rows,
                        SQL("SELECT id, organization_id FROM sandboxes "
                            "WHERE id IN (SELECT id FROM sandbox_usage WHERE node_id = $1 AND resident) "
                            "ORDER BY id FOR NO KEY UPDATE",
                            worker->node.text));
        for (size_t i = 0; r >= 0 && i < json_array_size(rows); i++) {
                Uuid id = uuid_new();
                r = operation_enqueue(worker->db, &id, json_array_get(rows, i), "suspend", "node_shutdown",
                                      NULL);
        }
        return r;
}

static int method_drain(void *userdata, const json_t *, IpcReply *, Fault *) {
        Worker *worker = userdata;

        int r = db_transact(worker->db, enqueue_suspends, worker);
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

/* One that was paused stays suspended: waking it would run it. */
#define WAS_RUNNING_AT_SHUTDOWN                                                                               \
        "state = 'suspended' AND state_reason = 'node_shutdown' AND EXISTS (SELECT FROM sandbox_transitions " \
        " WHERE sandbox_id = sandboxes.id AND operation_id = state_operation_id AND from_state = 'running')"

static int enqueue_wake(void *userdata) {
        const Waking *waking = userdata;
        Db *db = waking->worker->db;
        auto_json json_t *row = NULL;
        Fault fault = {};

        int r = db_exec(db, SQL("SELECT FROM sandboxes WHERE id = $1 FOR NO KEY UPDATE", waking->sandbox));
        if (r >= 0)
                r = db_row(db, &row,
                           SQL("SELECT *, " PENDING_VERBS
                               " FROM sandboxes WHERE id = $1 AND " WAS_RUNNING_AT_SHUTDOWN,
                               waking->sandbox));
        if (r <= 0 || json_array_size(field(row, "pending")) > 0)
                return r;

        r = admit_to_memory(db, row, &fault);
        if (r != FAULTED)
                return r < 0 ? r
                             : operation_enqueue(db, &waking->operation, row, "wake", "node_started", NULL);

        log_warning("The sandbox %s stays suspended: %s", waking->sandbox, fault.message);
        return 0;
}

static int method_wake(void *userdata, const json_t *, IpcReply *, Fault *) {
        Worker *worker = userdata;
        auto_json json_t *rows = NULL;

        int r = db_rows(worker->db, &rows,
                        SQL("SELECT id FROM sandboxes WHERE node_id = $1 AND " WAS_RUNNING_AT_SHUTDOWN
                            " ORDER BY accessed_at DESC",
                            worker->node.text));
        for_each_item(row, rows)
                if (r >= 0)
                        r = db_transact(worker->db, enqueue_wake,
                                        &(Waking) { worker, field_text(row, "id"), uuid_new() });
        return r;
}

static int method_describe(void *userdata, const json_t *, IpcReply *reply, Fault *) {
        Worker *worker = userdata;

        return db_row(worker->db, &reply->body,
                      SQL("SELECT ready, driver, driver_reason, "
                          " (SELECT count(*) FROM sandbox_usage WHERE node_id = $1) AS sandboxes, "
                          " (SELECT count(*) FROM sandbox_usage WHERE node_id = $1 AND resident) AS resident "
                          "FROM nodes WHERE id = $1",
                          worker->node.text));
}

const IpcMethod worker_methods[] = {
        { .name = WORKER_METHOD("Describe"), .handler = method_describe },
        { .name = WORKER_METHOD("Drain"), .handler = method_drain },
        { WORKER_METHOD("GetMetrics"), ipc_method_get_metrics, { "space-api" } },
        { .name = WORKER_METHOD("Wake"), .handler = method_wake },
        {},
};
