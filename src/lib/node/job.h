/* job.h: the progress of the one long change that a node makes at a time. The caller holds node_lock(). */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

int job_begin(const char *kind);

/* percent is -1 where it is not known. Outside a job these do nothing. */
void job_step(const char *step, int percent);
void job_restarting(const char *step);
void job_add_check(const char *name, const char *problem); /* NULL if it passed. */
void job_end(int result, Fault *fault);

/* The running or last job since the boot, or NULL. */
json_t *job_describe(void);
