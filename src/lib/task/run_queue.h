/* run_queue.h: shares the event loop's time among parties. It is a part of task.c, and for nobody else. */
#pragma once

#include "lib/task/fair_queue.h"
#include "lib/task/task.h"

/* How long a task may run before task_yield() gives way. A request is some ten steps of the loop, and each
 * may have to wait for one slice of somebody else's. */
#define TIME_SLICE (MSEC / 10)

/* Has task_resume() called when it is the party's turn. An entry that is queued already keeps its place. */
int run_queue_join(FairEntry *entry, const char *party, Task *task);

/* Records that a task of the party has had the loop for that long. */
void run_queue_charge(const char *party, usec_t span);

/* task.c provides this. It runs the task until that parks or ends. */
void task_resume(Task *task);
