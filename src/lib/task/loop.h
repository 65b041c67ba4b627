/* loop.h: the event loops of a process, each on a thread of its own. Most daemons have only the first.
 *
 * A task, an event source and an HTTP connection stay on the loop that made them. Whatever else two loops can
 * reach is either never changed, or used only within the monitor (lib/base/monitor.h). task_wake(), wait
 * lists, semaphores, budgets and the database's pool all work across loops. */
#pragma once

#include <stddef.h>
#include <sys/queue.h>

#define LOOPS_MAX 16

typedef struct Loop Loop;

/* Call it once, on the first loop. It starts threads until there are that many loops. */
int loops_start(size_t count);
size_t loop_count(void);

Loop *loop_at(size_t index);

/* A thread that has no loop of its own counts as the first. */
Loop *loop_current(void);

/* For a task: calls the function on that loop, outside any task, and waits for its result. */
int loop_call(Loop *loop, int (*function)(void *userdata), void *userdata);

/* A call that its loop is yet to make. Set the first two members, and leave the rest zero. */
typedef struct Errand {
        void (*function)(void *userdata);
        void *userdata;
        Loop *loop; /* While it is posted. */
        TAILQ_ENTRY(Errand) link;
} Errand;

/* Does not wait. An errand that is posted already is run only once, and its function may free it. */
void loop_post(Loop *loop, Errand *errand);
void errand_cancel(Errand *errand);
