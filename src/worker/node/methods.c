/* methods.c: the table of the worker's Varlink methods. */
#include "worker/node/methods.h"

#include "worker/node/shutdown.h"
#include "worker/snapshots/trial.h"
#include "worker/worker.h"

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
        { .name = WORKER_METHOD("EstimateDrain"), .handler = method_estimate_drain },
        { WORKER_METHOD("GetMetrics"), ipc_method_get_metrics, { "space-api" } },
        { .name = WORKER_METHOD("Wake"), .handler = method_wake },
        {},
};
