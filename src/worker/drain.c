/* drain.c: see drain.h. */
#include "worker/drain.h"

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

const IpcMethod worker_methods[] = {
        { .name = "io.space.Worker.Drain", .handler = method_drain },
        {},
};
