/* semaphore.c: a count of permits, and a fair queue of the tasks that wait for one. */
#include "lib/task/semaphore.h"

static int await_hand_over(Semaphore *semaphore, usec_t deadline) {
        const AnonymousClient *client = task_anonymous_client();
        auto_cleanup(fair_queue_leave) FairEntry entry = {};

        int r = fair_queue_join(&semaphore->waiting, &entry, client ? client->address : "", task_current());
        if (r < 0)
                return r;

        /* permit_release() takes the entry out of the queue. A task that has been handed the permit must
         * take it even if its deadline passed meanwhile, or the permit would be lost. */
        while (r >= 0 && entry.line)
                r = client && client->is_cut_off ? -ECONNRESET : task_park(deadline);
        return entry.line ? r : 0;
}

int semaphore_acquire(Semaphore *semaphore, usec_t deadline, Permit *ret) {
        if (semaphore->taken < semaphore->limit)
                semaphore->taken++;
        else {
                int r = await_hand_over(semaphore, deadline);
                if (r < 0)
                        return r;
        }

        ret->semaphore = semaphore;
        return 0;
}

void permit_release(Permit *permit) {
        Semaphore *semaphore = TAKE_PTR(permit->semaphore);
        if (!semaphore)
                return;

        Task *next = fair_queue_take_next(&semaphore->waiting);
        if (next)
                task_wake(next);
        else
                semaphore->taken--;
}
