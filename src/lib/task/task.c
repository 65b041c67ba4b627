/* task.c: coroutines, made with ucontext and resumed by sd-event.
 *
 * A task runs only inside an sd-event callback, and always switches back to the loop, never to another task.
 * To wait, it adds an event source for its deadline or its descriptor, and switches out. Whichever source
 * fires first, of those and the one that task_wake() enables, switches back in. A task that works for a party
 * is not resumed there and then, but goes through run_queue.c, which shares the loop among the parties. */
#include "lib/task/task.h"

#include <assert.h>
#include <ucontext.h>

#include "lib/base/file.h"
#include "lib/base/monitor.h"
#include "lib/base/text.h"
#include "lib/task/loop.h"
#include "lib/task/run_queue.h"
#include "lib/task/stack.h"
#include "lib/task/stopwatch.h"

/* AddressSanitizer must be told of each change of stack. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define switch_begin(...) __sanitizer_start_switch_fiber(__VA_ARGS__)
#define switch_end(...) __sanitizer_finish_switch_fiber(__VA_ARGS__)
#else
static void switch_begin(void **frames, const void *stack, size_t size) {
        (void) frames, (void) stack, (void) size;
}

static void switch_end(void *frames, const void **stack, size_t *size) {
        (void) frames, (void) stack, (void) size;
}
#endif

struct Task {
        void (*function)(void *userdata);
        void *userdata;
        ucontext_t context, loop_context;
        char *stack;
        const void *loop_stack;
        size_t loop_stack_size;
        Loop *loop;
        sd_event_source *wake;
        Errand wake_from_afar; /* For a wake that comes from another loop. */
        Name party;
        FairEntry turn; /* Its place in the run queue. */
        usec_t resumed_at;
        Stopwatch stopwatch;
        const AnonymousClient *anonymous_client;
        const struct Account *account;
        bool finished;
};

typedef struct QueuedTask {
        LIST_ENTRY(QueuedTask) link;
        Task *task;
} QueuedTask;

/* Each thread has its own, so that code which task_run_on_thread() runs is in no task. */
static thread_local Task *current;

Task *task_current(void) {
        return current;
}

Stopwatch *task_stopwatch(void) {
        return &current->stopwatch;
}

void task_set_party(Task *task, const char *party) {
        text_set(task->party.text, "%s", party ?: "");
}

const char *task_party(void) {
        return current->party.text;
}

void task_set_anonymous_client(Task *task, const AnonymousClient *client) {
        task->anonymous_client = client;
}

const AnonymousClient *task_anonymous_client(void) {
        return current->anonymous_client;
}

void task_set_account(Task *task, const struct Account *account) {
        task->account = account;
}

const struct Account *task_account(void) {
        return current ? current->account : NULL;
}

sd_event *task_event(void) {
        static thread_local sd_event *event;

        if (!event && sd_event_default(&event) < 0)
                abort();
        return event;
}

static void task_free(Task *task) {
        errand_cancel(&task->wake_from_afar);
        fair_queue_leave(&task->turn);
        sd_event_source_disable_unref(task->wake);
        stack_release(task->stack);
        free(task);
}

DEFINE_CLEANUP(Task *, task_free)

static void task_main(void) {
        Task *task = current;

        switch_end(NULL, &task->loop_stack, &task->loop_stack_size);
        task->function(task->userdata);
        task->finished = true;
        switch_begin(NULL, task->loop_stack, task->loop_stack_size);
}

void task_resume(Task *task) {
        void *frames = NULL;

        assert(!current);
        sd_event_source_set_enabled(task->wake, SD_EVENT_OFF);
        fair_queue_leave(&task->turn);
        task->resumed_at = monotonic();
        current = task;
        switch_begin(&frames, task->stack, STACK_SIZE);
        swapcontext(&task->loop_context, &task->context);
        switch_end(frames, NULL, NULL);
        current = NULL;

        if (task->party.text[0])
                run_queue_charge(task->party.text, monotonic() - task->resumed_at);
        if (task->finished)
                task_free(task);
}

/* Returns false for a task that has no party, and so waits for no turn. */
static bool queue_for_turn(Task *task) {
        return task->party.text[0] && run_queue_join(&task->turn, task->party.text, task) >= 0;
}

static int on_event(sd_event_source *source, Task *task) {
        /* A descriptor would go on firing while its task waits for its turn. */
        if (queue_for_turn(task))
                return sd_event_source_set_enabled(source, SD_EVENT_OFF);

        task_resume(task);
        return 0;
}

static int on_wake(sd_event_source *source, void *task) {
        return on_event(source, task);
}

static int on_deadline(sd_event_source *source, uint64_t, void *task) {
        return on_event(source, task);
}

static int on_ready(sd_event_source *source, int, uint32_t, void *task) {
        return on_event(source, task);
}

static int prepare_context(Task *task) {
        if (getcontext(&task->context) < 0)
                return negative_errno();

        task->context.uc_stack = (stack_t) { .ss_sp = task->stack, .ss_size = STACK_SIZE };
        task->context.uc_link = &task->loop_context;
        makecontext(&task->context, task_main, 0);
        return 0;
}

static void wake_on_own_loop(void *task) {
        task_wake(task);
}

int task_spawn(void (*function)(void *userdata), void *userdata, Task **ret) {
        auto_cleanup(task_freep) Task *task = calloc(1, sizeof(Task));
        if (!task)
                return -ENOMEM;

        task->function = function;
        task->userdata = userdata;
        task->loop = loop_current();
        task->wake_from_afar = (Errand) { wake_on_own_loop, .userdata = task };
        task->stopwatch.since = monotonic();
        task->stack = stack_acquire();
        if (!task->stack)
                return -ENOMEM;

        int r = prepare_context(task);
        if (r >= 0)
                r = sd_event_add_defer(task_event(), &task->wake, on_wake, task);
        if (r < 0)
                return r;

        if (ret)
                *ret = task;
        TAKE_PTR(task);
        return 0;
}

void task_wake(Task *task) {
        if (task && task->loop != loop_current())
                loop_post(task->loop, &task->wake_from_afar);
        else if (task && !queue_for_turn(task))
                sd_event_source_set_enabled(task->wake, SD_EVENT_ONESHOT);
}

void task_yield(void) {
        Task *task = current;

        if (!task || monotonic() - task->resumed_at < TIME_SLICE ||
            run_queue_join(&task->turn, task->party.text, task) < 0)
                return;

        /* A wake that comes before or during this park is meant for the caller's next one. */
        sd_event_source_set_enabled(task->wake, SD_EVENT_OFF);
        (void) task_park(NEVER);
        task_wake(task);
}

int task_park(usec_t deadline) {
        auto_cleanup(sd_event_source_disable_unrefp) sd_event_source *timer = NULL;
        Task *task = current;

        assert(task);
        if (deadline != NEVER) {
                if (deadline <= monotonic())
                        return -ETIMEDOUT;

                int r = sd_event_add_time(task_event(), &timer, CLOCK_MONOTONIC, (uint64_t) deadline, 1,
                                          on_deadline, task);
                if (r < 0)
                        return r;
        }

        unsigned monitor_depth = monitor_suspend();
        void *frames = NULL;
        switch_begin(&frames, task->loop_stack, task->loop_stack_size);
        swapcontext(&task->context, &task->loop_context);
        switch_end(frames, &task->loop_stack, &task->loop_stack_size);
        monitor_resume(monitor_depth);

        return deadline <= monotonic() ? -ETIMEDOUT : 0;
}

int task_wait_fd(int fd, uint32_t events, usec_t deadline) {
        auto_cleanup(sd_event_source_disable_unrefp) sd_event_source *source = NULL;

        int r = sd_event_add_io(task_event(), &source, fd, events, on_ready, current);
        return r < 0 ? r : task_park(deadline);
}

int task_wait_exit(int pidfd, usec_t deadline) {
        int r = 0;

        while (r >= 0 && !pidfd_has_exited(pidfd))
                r = task_wait_fd(pidfd, EPOLLIN, deadline);
        return r;
}

void task_sleep(usec_t span) {
        usec_t deadline = after(span);

        while (task_park(deadline) >= 0)
                continue;
}

int task_read(int fd, Buffer *buffer, size_t max, usec_t deadline) {
        for (;;) {
                int r = task_wait_fd(fd, EPOLLIN, deadline);
                if (r < 0)
                        return r;

                ssize_t count = buffer_read(buffer, fd, max);
                if (count != -EAGAIN)
                        return count == 0 ? -ECONNRESET : (int) MIN(count, 0);
        }
}

int task_read_exactly(int fd, void *out, size_t size, usec_t deadline) {
        auto_buffer Buffer got = {};

        while (got.size < size) {
                int r = task_read(fd, &got, size - got.size, deadline);
                if (r < 0)
                        return r;
        }

        memcpy(out, buffer_data(&got), size);
        return 0;
}

int task_send(int fd, Buffer *buffer, usec_t deadline) {
        for (;;) {
                int r = buffer_send(buffer, fd);
                if (r != -EAGAIN)
                        return r;

                r = task_wait_fd(fd, EPOLLOUT, deadline);
                if (r < 0)
                        return r;
        }
}

int wait_queue_wait(WaitQueue *queue, usec_t deadline) {
        IN_MONITOR;
        QueuedTask entry = { .task = current };

        LIST_INSERT_HEAD(queue, &entry, link);
        int r = task_park(deadline);
        LIST_REMOVE(&entry, link);
        return r;
}

void wait_queue_wake(WaitQueue *queue) {
        IN_MONITOR;
        QueuedTask *entry;

        LIST_FOREACH(entry, queue, link)
                task_wake(entry->task);
}
