/* semaphore.h: lets a limited number of tasks at a time use something. A permit that is returned is handed to
 * one waiter, so that a long queue costs no more for each task than a short one.
 *
 * Waiters are served in the order that they came. Tasks that work for anonymous clients (see task.h) are the
 * exception: they line up by address, and the addresses take turns with each other and with everyone else. */
#pragma once

#include "lib/task/fair_queue.h"
#include "lib/task/task.h"

/* Set the limit, and leave the rest zero. */
typedef struct Semaphore {
        size_t limit, taken;
        FairQueue waiting;
} Semaphore;

typedef struct Permit {
        Semaphore *semaphore;
} Permit;

/* Fails with -ETIMEDOUT, or with -ECONNRESET if the task's anonymous client is cut off while it waits. */
int semaphore_acquire(Semaphore *semaphore, usec_t deadline, Permit *ret);

/* Accepts a permit that is zero, or was released before. */
void permit_release(Permit *permit);
#define auto_permit auto_cleanup(permit_release)
