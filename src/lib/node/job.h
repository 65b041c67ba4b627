/* job.h: the progress of the one long change that a node makes at a time. The caller holds node_lock(). */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

int node_job_begin(const char *kind);

/* percent is -1 where it is not known. Outside a job these do nothing. */
void node_job_step(const char *step, int percent);
void node_job_restarting(const char *step);
void node_job_add_check(const char *name, const char *problem); /* NULL if it passed. */
void node_job_end(int result, Fault *fault);

/* The running or last job since the boot, or NULL. */
json_t *node_job_describe(void);
