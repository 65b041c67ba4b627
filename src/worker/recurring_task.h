/* recurring_task.h: background work that runs at the start, whenever it is triggered, a while after it has
 * failed, and at least once in its interval. Triggers that come during a run lead to one more run. */
#pragma once

#include "lib/task/task.h"

typedef struct Worker Worker;

typedef struct RecurringTask {
        Worker *worker;
        int (*run)(Worker *worker);
        const char *failure; /* The start of the log's line about a failed run. */
        usec_t retry_delay;
        usec_t interval; /* Zero means an hour. A run may change it. */
        /* After each run it rests for several times as long as the run took. This bounds the load on the
         * database from work that every node of a rack does. */
        bool is_paced;

        Task *task;
        bool is_due;
} RecurringTask;

int recurring_task_start(RecurringTask *recurring);

/* May be called before the task is started, and on a node that never starts it. */
void recurring_task_trigger(RecurringTask *recurring);
