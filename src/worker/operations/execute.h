/* execute.h: which operation takes a sandbox from which state to which. */
#pragma once

#include "worker/operations/job.h"

/* Runs the job's operation to a terminal state. Fails only if that cannot be recorded. */
int lifecycle_run(Job *job);

/* Records that a running or paused sandbox has lost its VM. */
int lifecycle_record_exit(Job *job);
