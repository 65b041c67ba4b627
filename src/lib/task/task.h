/* task.h: coroutines on the thread's sd-event loop.
 *
 * A task is a function with a stack of its own. Where a thread would block, it parks, and the loop runs
 * something else. So a request or a lifecycle step reads from top to bottom, with scope cleanup, and nothing
 * needs a mutex: other code runs only during the calls below and the functions built on them. In a process
 * with several loops (loop.h), that holds for what they share only within the monitor.
 *
 * A parked task may be woken early. Every wait belongs in a loop that checks what it waits for. */
#pragma once

#include <sys/epoll.h>
#include <sys/queue.h>
#include <systemd/sd-event.h>

#include "lib/base/buffer.h"
#include "lib/base/clock.h"

typedef struct Task Task;

/* The task starts on a later turn of the loop, and frees itself when the function returns. */
int task_spawn(void (*function)(void *userdata), void *userdata, Task **ret);
Task *task_current(void);
sd_event *task_event(void);

/* Both return 0 when woken, or -ETIMEDOUT. Only one task at a time may wait on a descriptor. */
int task_park(usec_t deadline);
int task_wait_fd(int fd, uint32_t events, usec_t deadline);

/* Waits for the process to end, and does not reap it. A wake does not end the wait. */
int task_wait_exit(int pidfd, usec_t deadline);

/* Has a parked task run on a later turn of its loop. Accepts NULL. A task of another loop may end at
 * any time, so find it and wake it within one stay in the monitor. */
void task_wake(Task *task);

void task_sleep(usec_t span);

/* For long computations. If the task has had the loop for a time slice, it parks until its next turn. It
 * loses no wake, costs next to nothing until then, and does nothing outside a task. */
void task_yield(void);

/* Appends at least one byte and at most max; -ECONNRESET at the end of the stream. It gives the loop a turn
 * first, so that a peer that floods cannot starve the others. */
int task_read(int fd, Buffer *buffer, size_t max, usec_t deadline);
/* Writes nothing to out unless all of the bytes come. */
int task_read_exactly(int fd, void *out, size_t size, usec_t deadline);
int task_send(int fd, Buffer *buffer, usec_t deadline);

/* Says for whom the task works, such as an organization's ID. Parties get equal shares of the loop's time and
 * of each semaphore. The name is copied. A new task has none, which is NULL here and "" when it is read. */
void task_set_party(Task *task, const char *party);
const char *task_party(void);

/* A client that has shown no credential. The semaphores that its task waits for charge its address. */
typedef struct AnonymousClient {
        const char *address;
        bool is_cut_off; /* Whoever sets this also wakes the task. */
} AnonymousClient;

/* Says for whom the task works, or with NULL that its client is no longer anonymous. The pointer
 * is borrowed. */
void task_set_anonymous_client(Task *task, const AnonymousClient *client);
const AnonymousClient *task_anonymous_client(void);

/* Whom the memory that the task holds for its client is charged to (see budget.h). The pointer
 * is borrowed. */
struct Account;
void task_set_account(Task *task, const struct Account *account);
const struct Account *task_account(void);

/* Tasks that wait for news that concerns them all, since a wake reaches every one. Tasks that wait for a turn
 * need a Semaphore. Zero-initialised, it is empty. */
typedef LIST_HEAD(WaitQueue, QueuedTask) WaitQueue;

int wait_queue_wait(WaitQueue *queue, usec_t deadline);
void wait_queue_wake(WaitQueue *queue);
