/* run_queue.c: the tasks that are ready to run, in a fair queue whose loads are the time that each party has
 * had lately. So a party that asks for little runs next, however many tasks the others have ready.
 *
 * The loop dispatches its other events before this queue, since any of them may make a more deserving task
 * ready. But a flood of events must not starve the tasks: once the queue has waited for a time slice, it goes
 * first and gets a whole slice. */
#include "lib/task/run_queue.h"

/* A party that has been busy for long waits about this long for another to catch up. */
#define LOAD_HALF_LIFE (10 * MSEC)

static thread_local FairQueue ready;
static thread_local sd_event_source *source;
static thread_local usec_t waiting_since, halved_at;

static bool is_overdue(void) {
        return monotonic() - waiting_since > TIME_SLICE;
}

static int set_priority(sd_event_source *, void *) {
        return sd_event_source_set_priority(source, SD_EVENT_PRIORITY_NORMAL + (is_overdue() ? -1 : 1));
}

static int serve(sd_event_source *, void *) {
        usec_t until = is_overdue() ? after(TIME_SLICE) : 0;

        for (Task *task; (task = fair_queue_take_next(&ready));) {
                task_resume(task);
                if (monotonic() >= until)
                        break;
        }

        waiting_since = monotonic();
        return ready.size > 0 ? 0 : sd_event_source_set_enabled(source, SD_EVENT_OFF);
}

static int enable_source(void) {
        if (!source) {
                int r = sd_event_add_defer(task_event(), &source, serve, NULL);
                if (r >= 0)
                        r = sd_event_source_set_prepare(source, set_priority);
                if (r < 0)
                        return r;
        }

        waiting_since = monotonic();
        return sd_event_source_set_enabled(source, SD_EVENT_ON);
}

int run_queue_join(FairEntry *entry, const char *party, Task *task) {
        if (entry->line)
                return 0;

        int r = ready.size == 0 ? enable_source() : 0;
        return r < 0 ? r : fair_queue_join(&ready, entry, party, task);
}

void run_queue_charge(const char *party, usec_t span) {
        usec_t now = monotonic(), half_lives = (now - halved_at) / LOAD_HALF_LIFE;

        if (half_lives > 0) {
                fair_queue_halve_loads(&ready, (unsigned) MIN(half_lives, UINT8_MAX));
                halved_at = now;
        }
        (void) fair_queue_add_load(&ready, party, span);
}
