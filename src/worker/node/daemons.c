/* daemons.c: looks for unfinished builds and for webhooks, and calls the daemons that serve them. */
#include "worker/node/daemons.h"

static int start_daemons(Worker *worker) {
        auto_json json_t *row = NULL;

        int r = db_row(worker->db, &row,
                       SQL("SELECT EXISTS (SELECT FROM builds WHERE state = 'building' "
                           "  AND recipe IS NOT NULL AND coalesce(node_id = $1, true)) AS builds, "
                           " EXISTS (SELECT id FROM webhooks) AS webhooks",
                           worker->node.text));
        if (field_bool(row, "builds"))
                (void) ipc_call(BUILDER_ADDRESS, BUILDER_METHOD("Poke"), json_object(), after(MINUTE), NULL,
                                &(Fault) {});
        if (field_bool(row, "webhooks"))
                (void) ipc_call(WEBHOOKS_ADDRESS, WEBHOOKS_METHOD("Poke"), json_object(), after(MINUTE), NULL,
                                &(Fault) {});
        return r;
}

int daemon_starter_start(Worker *worker) {
        worker->daemon_starter =
                (RecurringTask) { worker, start_daemons, "Cannot look for builds and webhooks",
                                  .retry_delay = MINUTE };
        return recurring_task_start(&worker->daemon_starter);
}
