/* queue.h: decides which of this node's builds run, and tells the others that they wait.
 *
 * Organizations take turns at the slots, and each runs its own builds in the order that they were made. A
 * build can keep its slot for hours, so some slots are only for organizations that have no build running. */
#pragma once

#include "lib/service/service.h"
#include "lib/task/semaphore.h"
#include "lib/task/wait_list.h"

/* Zero-initialised, it can be started. */
typedef struct BuildQueue {
        Service *service;
        Semaphore slots;
        json_t *running;  /* The IDs of the builds that have a slot, as keys. */
        json_t *lined_up; /* The same for the organizations that have a task which asks for one. */
        Task *task;
        bool has_news;
        WaitList admitters; /* The tasks in build_queue_admit(). */
} BuildQueue;

int build_queue_start(BuildQueue *queue, Service *service);

/* Looks for new builds in the database, and returns when those that get a slot have it. A client that has
 * just started a build then sees it as queued only if it does have to wait. */
void build_queue_admit(BuildQueue *queue);
