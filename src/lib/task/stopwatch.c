/* stopwatch.c: adds up a task's time by stage, and formats it for an operation's row or a Server-Timing
 * header. */
#include "lib/task/stopwatch.h"

#include "lib/base/metrics.h"
#include "lib/base/text.h"
#include "lib/task/task.h"

static const char *const names[STAGE_COUNT] = { "api", "worker", "database", "host", "vmm", "guest" };

static Stopwatch *up_to_date(void) {
        Stopwatch *watch = task_stopwatch();
        usec_t time = monotonic();

        watch->spent[watch->stage] += time - watch->since;
        watch->since = time;
        return watch;
}

void stopwatch_restart(void) {
        *task_stopwatch() = (Stopwatch) { .since = monotonic() };
}

Stage stage_enter(Stage stage) {
        Stopwatch *watch = up_to_date();
        Stage outer = watch->stage;

        watch->stage = stage;
        return outer;
}

void stopwatch_note_answer(void) {
        /* A timer can begin an answer too, as for the progress of an MCP call. */
        if (task_current())
                metric_count("space_awaited_round_trips_total", "", task_stopwatch()->round_trips);
}

json_t *stopwatch_to_json(void) {
        const Stopwatch *watch = up_to_date();
        json_t *stages = json_object();

        for (size_t i = STAGE_DATABASE; i < STAGE_COUNT; i++)
                json_object_set_new(stages, names[i], json_integer(watch->spent[i]));
        return stages;
}

void stopwatch_add_operation(const json_t *stages) {
        Stopwatch *watch = up_to_date();

        for (size_t i = STAGE_COUNT - 1; i >= STAGE_DATABASE; i--) {
                usec_t part = CLAMP(field_int(stages, names[i]), 0, watch->spent[STAGE_WORKER]);

                watch->spent[STAGE_WORKER] -= part;
                watch->spent[i] += part;
        }
}

ServerTiming stopwatch_format(void) {
        const Stopwatch *watch = up_to_date();
        ServerTiming timing = {};
        usec_t total = 0;

        for (size_t i = 0; i < STAGE_COUNT; i++) {
                total += watch->spent[i];
                if (watch->spent[i] > 0)
                        text_set(timing.text, "%s",
                                 FORMAT("%s%s;dur=%.3f, ", timing.text, names[i],
                                        (double) watch->spent[i] / MSEC));
        }
        text_set(timing.text, "%s", FORMAT("%stotal;dur=%.3f", timing.text, (double) total / MSEC));
        return timing;
}
