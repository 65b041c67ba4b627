/* runner.h: a task for each sandbox that has work queued or a VM to watch. It runs the sandbox's operations
 * one at a time, in order, and waits for nothing that another sandbox's guest controls. */
#pragma once

#include "worker/worker.h"

/* Has the sandbox's runner read its row again, and starts a runner if it has none. Ignores a NULL ID. */
void runner_notify(Worker *worker, const char *sandbox);

/* Does so for every sandbox of this node that may need it. */
int runner_notify_all(Worker *worker);
