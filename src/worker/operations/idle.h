/* idle.h: carries out idle policies, lifetimes and periodic checkpoints, by queueing their operations. */
#pragma once

#include "worker/worker.h"

int idle_start(Worker *worker);

/* Writes when the sandbox must next be checked, on the wall clock, or NEVER. */
int idle_record_check(Worker *worker, const Uuid *sandbox, usec_t time);

/* Makes sure that the worker looks for due checks by that time. */
void idle_check_by(Worker *worker, usec_t time);
