/* recurring_task.c: the loop that runs a recurring task. */
#include "worker/recurring_task.h"

#include "lib/base/log.h"

#define REST_FACTOR 4
#define REST_MIN (500 * MSEC)
#define REST_MAX (20 * SEC)

static void repeat(void *userdata) {
        RecurringTask *recurring = userdata;

        for (;;) {
                usec_t began = monotonic();

                recurring->is_due = false;
                int r = recurring->run(recurring->worker);
                if (r < 0)
                        log_errno(r, "%s, and will try again", recurring->failure);
                if (recurring->is_paced) {
                        usec_t rest = REST_FACTOR * (monotonic() - began);

                        task_sleep(CLAMP(rest, REST_MIN, REST_MAX));
                }

                for (usec_t deadline = after(r < 0 ? recurring->retry_delay : recurring->interval ?: HOUR);
                     !recurring->is_due && task_park(deadline) >= 0;)
                        continue;
        }
}

int recurring_task_start(RecurringTask *recurring) {
        return task_spawn(repeat, recurring, &recurring->task);
}

void recurring_task_trigger(RecurringTask *recurring) {
        recurring->is_due = true;
        task_wake(recurring->task);
}
