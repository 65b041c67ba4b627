/* execute.h: carries out one operation, by the state machine in lib/model/lifecycle.h. */
#pragma once

#include "worker/operations/job.h"

/* Runs the job's operation until it has succeeded or failed. Returns an error only if the outcome cannot be
 * recorded, and the operation then stays in the queue. */
int execute_operation(Job *job);

/* Records that a running or paused sandbox has lost its VM, and ends what is left of that. The cause is for
 * the sandbox's owner. */
int record_vm_exit(Job *job, const char *cause);
