/* wind_down.c: does rounds for the suspended organizations until none needs another. */
#include "worker/account/wind_down.h"

/* The rounds become rarer, since an organization may wait for days for a node that is lost. */
#define REST_FIRST (250 * MSEC)
#define REST_MAX (10 * SEC)

static RecurringTask wind_down;

/* Returns 1 if another round is needed. Each organization has a transaction of its own, so that a failure
 * with one stops no other. */
static int do_round(Worker *worker) {
        auto_json json_t *organizations = NULL;
        bool needs_more = false;

        int r = db_rows(worker->db, &organizations,
                        SQL("SELECT id FROM organizations WHERE suspended_at IS NOT NULL"));
        for_each_item(organization, organizations)
                if (db_exec(worker->db, SQL("SELECT WHERE wind_down_organization($1)",
                                            field_text(organization, "id"))) != 0)
                        needs_more = true;
        return r < 0 ? r : needs_more;
}

static int run(Worker *worker) {
        for (usec_t rest = REST_FIRST;; rest = MIN(rest + rest / 4, REST_MAX)) {
                int r = do_round(worker);

                /* After a trigger, the next run begins at once and with short rests. */
                if (r <= 0 || wind_down.is_due)
                        return MIN(r, 0);
                (void) task_park(after(rest));
        }
}

int wind_down_start(Worker *worker) {
        wind_down = (RecurringTask) { worker, run, "Cannot wind the suspended organizations down",
                                      .retry_delay = REST_MAX };
        return recurring_task_start(&wind_down);
}

void wind_down_trigger(void) {
        recurring_task_trigger(&wind_down);
}
