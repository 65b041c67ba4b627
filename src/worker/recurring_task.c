/* recurring_task.c: see recurring_task.h. */
#include "worker/recurring_task.h"

#include "lib/base/log.h"

#define REST_FACTOR 4
#define REST_MIN (500 * MSEC)
#define REST_MAX (20 * SEC)

static void repeat(void *userdata) {
        Chore *chore = userdata;

        for (;;) {
                usec_t began = monotonic();

                chore->is_due = false;
                int r = chore->run(chore->worker);
                if (r < 0)
                        log_errno(r, "%s, and will try again", chore->failure);
                if (chore->is_paced) {
                        usec_t rest = REST_FACTOR * (monotonic() - began);

                        task_sleep(CLAMP(rest, REST_MIN, REST_MAX));
                }

                for (usec_t deadline = after(r < 0 ? chore->retry_delay : HOUR);
                     !chore->is_due && task_park(deadline) >= 0;)
                        continue;
        }
}

int chore_start(Chore *chore) {
        return task_spawn(repeat, chore, &chore->task);
}

void chore_poke(Chore *chore) {
        chore->is_due = true;
        task_wake(chore->task);
}
