/* loop.c: starts the threads, and gives each loop a queue of errands with an eventfd that announces them. */
#include "lib/task/loop.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "lib/base/log.h"
#include "lib/base/monitor.h"
#include "lib/task/task.h"

/* systemd's watchdog hears only from the first loop, which therefore looks after the others. */
#define CHECK_INTERVAL (30 * SEC)

struct Loop {
        int doorbell;
        TAILQ_HEAD(, Errand) errands;
        size_t n_errands;
};

static Loop loops[LOOPS_MAX];
static size_t n_loops = 1;
static thread_local Loop *own_loop = loops;

size_t loop_count(void) {
        return n_loops;
}

Loop *loop_at(size_t index) {
        return &loops[index];
}

Loop *loop_current(void) {
        return own_loop;
}

/* Returns whether the loop has to be told. */
static bool queue_errand(Loop *loop, Errand *errand) {
        IN_MONITOR;
        if (errand->loop)
                return false;

        errand->loop = loop;
        TAILQ_INSERT_TAIL(&loop->errands, errand, link);
        return loop->n_errands++ == 0;
}

void loop_post(Loop *loop, Errand *errand) {
        if (queue_errand(loop, errand))
                (void) eventfd_write(loop->doorbell, 1);
}

void errand_cancel(Errand *errand) {
        IN_MONITOR;
        Loop *loop = TAKE_PTR(errand->loop);

        if (loop) {
                TAILQ_REMOVE(&loop->errands, errand, link);
                loop->n_errands--;
        }
}

static size_t count_errands(const Loop *loop) {
        IN_MONITOR;
        return loop->n_errands;
}

static Errand take_errand(Loop *loop) {
        IN_MONITOR;
        Errand *first = TAILQ_FIRST(&loop->errands);
        if (!first)
                return (Errand) {};

        errand_cancel(first);
        return *first;
}

/* Errands that come meanwhile wait for another turn, so that a flood of them cannot hold the loop. */
static int on_doorbell(sd_event_source *, int doorbell, uint32_t, void *loop) {
        (void) eventfd_read(doorbell, &(eventfd_t) {});
        for (size_t left = count_errands(loop); left > 0; left--) {
                Errand errand = take_errand(loop);

                if (errand.function)
                        errand.function(errand.userdata);
        }
        if (count_errands(loop) > 0)
                (void) eventfd_write(doorbell, 1);
        return 0;
}

typedef struct Invocation {
        int (*function)(void *userdata);
        void *userdata;
        Task *caller;
        int result;
        bool is_done;
} Invocation;

static void invoke(void *userdata) {
        Invocation *invocation = userdata;
        int result = invocation->function(invocation->userdata);

        IN_MONITOR;
        invocation->result = result;
        invocation->is_done = true;
        task_wake(invocation->caller);
}

int loop_call(Loop *loop, int (*function)(void *userdata), void *userdata) {
        if (loop == own_loop)
                return function(userdata);

        Invocation invocation = { function, userdata, .caller = task_current() };
        Errand errand = { invoke, .userdata = &invocation };

        IN_MONITOR;
        loop_post(loop, &errand);
        while (!invocation.is_done)
                (void) task_park(NEVER);
        return invocation.result;
}

static void do_nothing(void *) {
}

static void check_forever(void *) {
        Errand probes[LOOPS_MAX] = {};

        for (;; task_sleep(CHECK_INTERVAL)) {
                IN_MONITOR;

                for (size_t i = 1; i < n_loops; i++) {
                        if (probes[i].loop) {
                                log_errno(-ETIMEDOUT, "The event loop %zu hangs", i);
                                abort();
                        }
                        probes[i].function = do_nothing;
                        loop_post(&loops[i], &probes[i]);
                }
        }
}

static int answer_doorbell(Loop *loop) {
        return sd_event_add_io(task_event(), NULL, loop->doorbell, EPOLLIN, on_doorbell, loop);
}

static void *run_loop(void *loop) {
        own_loop = loop;

        int r = answer_doorbell(loop);
        log_errno(r < 0 ? r : sd_event_loop(task_event()), "An event loop failed");
        abort();
}

int loops_start(size_t count) {
        if (count <= 1)
                return 0;

        for (Loop *loop = loops; loop < loops + count; loop++) {
                TAILQ_INIT(&loop->errands);
                loop->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
                if (loop->doorbell < 0)
                        return negative_errno();
        }

        n_loops = count;
        int r = answer_doorbell(loops);
        for (size_t i = 1; r >= 0 && i < count; i++)
                r = -pthread_create(&(pthread_t) {}, NULL, run_loop, &loops[i]);
        return r < 0 ? r : task_spawn(check_forever, NULL, NULL);
}
