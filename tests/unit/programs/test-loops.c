/* test-loops.c: what tasks on several event loops share. The tasks only record what happens, because cmocka
 * cannot jump out of their stacks. */
#include "lib/base/monitor.h"
#include "lib/task/loop.h"
#include "lib/task/semaphore.h"
#include "lib/task/wait_list.h"
#include "tests/unit/unit.h"

#define LOOPS 4
#define TASKS 12
#define ROUNDS 500
#define PERMITS 3

typedef struct Crowd {
        void (*round)(struct Crowd *crowd, size_t index);
        _Atomic size_t started, finished, inside, overfull;
        size_t count; /* Not atomic, so that it shows whether the tasks exclude each other. */
        Semaphore semaphore;
        WaitList list;
        WaitQueue queue;
} Crowd;

static void take_part(void *userdata) {
        Crowd *crowd = userdata;
        size_t index = crowd->started++;

        for (int i = 0; i < ROUNDS; i++)
                crowd->round(crowd, index);
        crowd->finished++;
}

static int spawn_member(void *crowd) {
        return task_spawn(take_part, crowd, NULL);
}

static void gather(void *crowd) {
        for (size_t i = 0; i < TASKS; i++)
                (void) loop_call(loop_at(i % LOOPS), spawn_member, crowd);
}

/* A wake that is lost leaves a task parked, and then this fails. */
static void run(Crowd *crowd) {
        assert_int_equal(task_spawn(gather, crowd, NULL), 0);
        for (usec_t deadline = after(MINUTE); crowd->finished < TASKS; assert_true(monotonic() < deadline))
                assert_true(sd_event_run(task_event(), 10 * MSEC) >= 0);
}

static void linger_inside(Crowd *crowd, size_t most) {
        crowd->overfull += ++crowd->inside > most;
        task_wake(task_current());
        (void) task_park(NEVER);
        crowd->inside--;
}

static void count_under_lock(Crowd *crowd, size_t) {
        auto_waiter Waiter lock;

        waiter_lock(&lock, &crowd->list, "key");
        size_t before = crowd->count;
        linger_inside(crowd, 1);
        crowd->count = before + 1;
}

static void test_a_lock_excludes_the_tasks_of_other_loops(void **) {
        static Crowd crowd = { .round = count_under_lock };

        run(&crowd);
        assert_int_equal(crowd.overfull, 0);
        assert_int_equal(crowd.count, TASKS * ROUNDS);
}

static void use_permit(Crowd *crowd, size_t) {
        auto_permit Permit permit = {};

        if (semaphore_acquire(&crowd->semaphore, NEVER, &permit) >= 0)
                linger_inside(crowd, PERMITS);
}

static void test_a_semaphore_counts_for_all_loops(void **) {
        static Crowd crowd = { .round = use_permit, .semaphore.limit = PERMITS };

        run(&crowd);
        assert_int_equal(crowd.overfull, 0);
        assert_int_equal(crowd.semaphore.taken, 0);
}

static void join_if_there_is_room(Crowd *crowd, size_t) {
        auto_waiter Waiter entry = {};

        if (waiter_join_within(&entry, &crowd->list, "key", PERMITS))
                linger_inside(crowd, PERMITS);
}

static void test_a_bounded_list_counts_for_all_loops(void **) {
        static Crowd crowd = { .round = join_if_there_is_room };

        run(&crowd);
        assert_int_equal(crowd.overfull, 0);
        assert_int_equal(wait_list_count(&crowd.list, "key"), 0);
}

static void pass_the_turn(Crowd *crowd, size_t index) {
        IN_MONITOR;

        while (crowd->count % TASKS != index)
                (void) wait_queue_wait(&crowd->queue, NEVER);
        crowd->count++;
        wait_queue_wake(&crowd->queue);
}

static void test_a_parked_task_lets_go_of_the_monitor_and_misses_no_wake(void **) {
        static Crowd crowd = { .round = pass_the_turn };

        run(&crowd);
        assert_int_equal(crowd.count, TASKS * ROUNDS);
}

static void end_at_once(void *userdata) {
        IN_MONITOR;
        *(Task **) userdata = NULL;
}

static int spawn_brief_task(void *task) {
        IN_MONITOR;
        return task_spawn(end_at_once, task, task);
}

/* AddressSanitizer would report a wake that reached a task after its end. */
static void wake_a_task_that_is_ending(Crowd *crowd, size_t index) {
        Task *task = NULL;

        crowd->overfull += loop_call(loop_at((index + 1) % LOOPS), spawn_brief_task, (void *) &task) < 0;

        IN_MONITOR;
        while (task) { /* NOLINT(bugprone-infinite-loop): the task clears this when it ends. */
                task_wake(task);
                task_sleep(MSEC / 10);
        }
        crowd->count++;
}

static void test_a_task_may_end_before_a_wake_from_another_loop_arrives(void **) {
        static Crowd crowd = { .round = wake_a_task_that_is_ending };

        run(&crowd);
        assert_int_equal(crowd.overfull, 0);
        assert_int_equal(crowd.count, TASKS * ROUNDS);
}

static int start_loops(void **) {
        return loops_start(LOOPS);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_a_lock_excludes_the_tasks_of_other_loops),
                cmocka_unit_test(test_a_semaphore_counts_for_all_loops),
                cmocka_unit_test(test_a_bounded_list_counts_for_all_loops),
                cmocka_unit_test(test_a_parked_task_lets_go_of_the_monitor_and_misses_no_wake),
                cmocka_unit_test(test_a_task_may_end_before_a_wake_from_another_loop_arrives),
        };
        return cmocka_run_group_tests(tests, start_loops, NULL);
}
