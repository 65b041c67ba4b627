/* idle.h: carries out idle policies and periodic checkpoints. One timer, for the earliest check that any
 * sandbox needs. Activity only moves a deadline later, so it needs no notification: a check that comes too
 * early just sets the next one.
 */
#pragma once

#include "worker/worker.h"

int idle_start(Worker *worker);

/* Writes when the sandbox must next be checked, on the wall clock, or NEVER. */
int idle_store_check(Worker *worker, const char *sandbox, usec_t time);

/* Makes sure that the timer goes off by then. */
void idle_check_by(Worker *worker, usec_t time);
