/* semaphore.h: lets a limited number of tasks at a time use something, and shares it out fairly among the
 * parties that they work for (see task.h). A permit that is returned is handed to one waiter, so that a long
 * queue costs no more for each task than a short one.
 *
 * The permit goes to the party that holds the fewest, and within a party to the task that came first. Each
 * address of anonymous clients counts as a party here. Tasks with no party do the node's own work, which
 * always counts as holding none. */
#pragma once

#include "lib/base/text.h"
#include "lib/task/fair_queue.h"
#include "lib/task/task.h"

/* Set the first two members, and leave the rest zero. */
typedef struct Semaphore {
        size_t limit;
        /* So many of the permits go only to a party that holds none. A newcomer then need not wait for the
         * long work of a party that got there first. */
        size_t reserved;
        size_t taken;
        FairQueue waiting; /* A party's load is the number of permits that it holds. */
} Semaphore;

typedef struct Permit {
        Semaphore *semaphore;
        Name party;
} Permit;

/* Fails with -ETIMEDOUT, or with -ECONNRESET if the task's anonymous client is cut off while it waits. */
int semaphore_acquire(Semaphore *semaphore, usec_t deadline, Permit *ret);

/* Accepts a permit that is zero, or was released before. */
void permit_release(Permit *permit);
#define auto_permit auto_cleanup(permit_release)
