/* meter.c: the task that reports the node's uptime. */
#include "worker/account/meter.h"

/* When the node goes down, up to this much of the time before that is not billed either. */
#define INTERVAL (10 * SEC)

static void report_forever(void *userdata) {
        Worker *worker = userdata;

        for (;; task_sleep(INTERVAL))
                (void) db_exec(worker->db, SQL("SELECT report_uptime($1)", worker->node.text));
}

int meter_start(Worker *worker) {
        return task_spawn(report_forever, worker, NULL);
}
