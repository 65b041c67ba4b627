/* progress.h: what BuildKit's log says of the step that runs, and of a failure. */
#pragma once

#include "lib/base/fault.h"

/* Zero-initialised, it has seen no line. */
typedef struct Progress {
        char step[12]; /* The number of the step that last began. Empty until one has. */

        /* From the summary with which the log of a failure ends. */
        char title[120], output[140], cause[400];
        int64_t line;
        bool quotes_output;
} Progress;

void progress_note(Progress *progress, const char *line);

/* The number that the log gives the step, or "base" if it gives none. */
const char *progress_failed_step(Progress *progress);

/* Fills in the fault, once there is a cause. */
int progress_explain(const Progress *progress, Fault *fault);
