/* runner.h: a task for each sandbox that has work queued or a VM to watch. It runs the sandbox's operations
 * one at a time, in order, and waits for nothing that another sandbox's guest controls. */
#pragma once

#include "worker/worker.h"

/* Has the sandbox looked at, by a new runner if need be. */
void runner_poke(Worker *worker, const char *sandbox);

/* Does so for every sandbox of this node that may need it. */
int runner_poke_all(Worker *worker);
