/* recurring_task.h: work that is done at the start, whenever it is poked, and again a while after it has
 * failed. */
#pragma once

#include "lib/task/task.h"

typedef struct Worker Worker;

typedef struct Chore {
        Worker *worker;
        int (*run)(Worker *worker);
        const char *failure; /* For the log. */
        usec_t retry_delay;
        bool is_paced; /* It rests for several times as long as it has worked, since every node does it. */

        Task *task;
        bool is_due;
} Chore;

int chore_start(Chore *chore);

/* Also takes one that has not been started. */
void chore_poke(Chore *chore);
