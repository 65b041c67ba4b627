/* semaphore.c: a count of permits, and a fair queue of the tasks that wait for one. No task waits while there
 * is a permit that it may have, so a newcomer that takes one overtakes nobody. */
#include "lib/task/semaphore.h"

#include "lib/base/monitor.h"

typedef struct Applicant {
        Task *task;
        const char *party;
} Applicant;

static bool has_permit_for(const Semaphore *semaphore, const char *party) {
        return semaphore->taken + semaphore->reserved < semaphore->limit ||
               (semaphore->taken < semaphore->limit && fair_queue_load(&semaphore->waiting, party) == 0);
}

/* For lack of memory a party's load may stay too low, which costs only fairness. */
static void grant(Semaphore *semaphore, const char *party) {
        semaphore->taken++;
        if (party[0])
                (void) fair_queue_add_load(&semaphore->waiting, party, 1);
}

static int await_hand_over(Semaphore *semaphore, const char *party, usec_t deadline) {
        const AnonymousClient *client = task_anonymous_client();
        Applicant applicant = { task_current(), party };
        auto_cleanup(fair_queue_leave) FairEntry entry = {};

        int r = fair_queue_join(&semaphore->waiting, &entry, party, &applicant);
        if (r < 0)
                return r;

        /* hand_over() takes the entry out of the queue. A task that has been handed the permit must take it
         * even if its deadline passed meanwhile, or the permit would be lost. */
        while (r >= 0 && entry.line)
                r = client && client->is_cut_off ? -ECONNRESET : task_park(deadline);
        return entry.line ? r : 0;
}

int semaphore_acquire(Semaphore *semaphore, usec_t deadline, Permit *ret) {
        IN_MONITOR;
        const AnonymousClient *client = task_anonymous_client();
        Name party;

        text_set(party.text, "%s", client ? client->address : task_party());
        if (has_permit_for(semaphore, party.text))
                grant(semaphore, party.text);
        else {
                int r = await_hand_over(semaphore, party.text, deadline);
                if (r < 0)
                        return r;
        }

        *ret = (Permit) { semaphore, party };
        return 0;
}

static void hand_over(Semaphore *semaphore) {
        const Applicant *next = fair_queue_peek_next(&semaphore->waiting);
        if (!next || !has_permit_for(semaphore, next->party))
                return;

        (void) fair_queue_take_next(&semaphore->waiting);
        grant(semaphore, next->party);
        task_wake(next->task);
}

void permit_release(Permit *permit) {
        Semaphore *semaphore = TAKE_PTR(permit->semaphore);
        if (!semaphore)
                return;

        IN_MONITOR;
        semaphore->taken--;
        if (permit->party.text[0])
                (void) fair_queue_add_load(&semaphore->waiting, permit->party.text, -1);
        hand_over(semaphore);
}
