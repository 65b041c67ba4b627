/* stopwatch.h: where a task's time goes. Every moment counts for one stage: the innermost that the task is
 * in. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/json.h"

typedef enum Stage {
        STAGE_OWN,
        STAGE_WORKER, /* Waiting for an operation. */
        STAGE_DATABASE,
        STAGE_HOST, /* Calls to space-hostd and the other daemons. */
        STAGE_VMM,
        STAGE_GUEST,
        STAGE_COUNT,
} Stage;

typedef struct Stopwatch {
        usec_t spent[STAGE_COUNT], since;
        Stage stage;
        int64_t round_trips; /* To the database. */
} Stopwatch;

/* The current task's, which runs from when the task was spawned. */
Stopwatch *task_stopwatch(void);

void stopwatch_restart(void);

/* Returns the stage that the task was in. */
Stage stage_enter(Stage stage);

static inline void stage_return(const Stage *stage) {
        (void) stage_enter(*stage);
}

/* Puts the task in the stage until the enclosing block ends. */
#define IN_STAGE(stage)                                                                                      \
        auto_cleanup(stage_return) __attribute__((unused)) Stage outer_stage = stage_enter(stage)

/* For a request's task, when its answer begins. Adds the round trips that its client has waited for to a
 * metric. */
void stopwatch_note_answer(void);

/* Microseconds by the stage's name. */
json_t *stopwatch_to_json(void);

/* Splits the time that was spent waiting for the worker by what the worker's own stopwatch says. */
void stopwatch_add_operation(const json_t *stages);

/* The value of a Server-Timing header. */
typedef struct ServerTiming {
        char text[256];
} ServerTiming;
ServerTiming stopwatch_format(void);
