/* checkup.h: a look at a running or paused sandbox every few minutes, between its operations. It corrects the
 * guest's clock, and ends a VMM that hangs. */
#pragma once

#include <stdatomic.h>

#include "worker/operations/job.h"

/* What a runner keeps from one checkup to the next. The times are on the monotonic clock. */
typedef struct Checkups {
        usec_t due_at;
        int64_t generation;  /* The VM that the rest is about. */
        usec_t silent_since; /* Since when its VMM has shown no sign of life, or 0. */
        usec_t activate_at;  /* When an agent that cannot adjust its clock is next activated again. */
} Checkups;

/* Puts the next checkup a usual interval ahead. */
void checkup_schedule(const Worker *worker, Checkups *checkups);

/* Returns 1 if it has stopped the sandbox. Once *interrupt is true it stops waiting for the guest, and the
 * checkup stays due. */
int checkup_run(Job *job, Checkups *checkups, const atomic_bool *interrupt);
