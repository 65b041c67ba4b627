/* test-task.c: tasks and their locks. They only record what happens: cmocka cannot jump out of their stacks.
 */
#include <sys/socket.h>

#include "lib/task/budget.h"
#include "lib/task/semaphore.h"
#include "lib/task/wait_list.h"
#include "tests/unit/unit.h"

typedef struct Scene {
        WaitList locks;
        Semaphore semaphore;
        char trace[32];
        int running, fds[2], results[3];
} Scene;

typedef struct Actor {
        Scene *scene;
        const char *key;
        char name;
        AnonymousClient client;
        Task *task;
} Actor;

static void note(Scene *scene, char event) {
        scene->trace[strlen(scene->trace)] = event;
}

static void play(Scene *scene) {
        for (int turns = 0; scene->running > 0; turns++) {
                assert_true(turns < 10000);
                assert_true(sd_event_run(task_event(), 10 * SEC) > 0);
        }
}

static void start(Scene *scene, void (*function)(void *), void *userdata) {
        scene->running++;
        assert_int_equal(task_spawn(function, userdata, NULL), 0);
        assert_true(sd_event_run(task_event(), 0) > 0);
}

/* Holds its lock until the test says so, through the same list. */
static void hold_lock(void *userdata) {
        Actor *actor = userdata;
        auto_waiter Waiter lock, release;

        waiter_join(&release, &actor->scene->locks, "release");
        waiter_lock(&lock, &actor->scene->locks, actor->key);
        note(actor->scene, actor->name);
        (void) waiter_wait(&release, NEVER);
        actor->scene->running--;
}

static void test_locks_are_per_key_and_first_come_first_served(void **) {
        Scene scene = {};
        Actor actors[] = { { &scene, "x", .name = 'a' },
                           { &scene, "x", .name = 'b' },
                           { &scene, "y", .name = 'c' },
                           { &scene, "x", .name = 'd' } };

        for (size_t i = 0; i < ELEMENTSOF(actors); i++)
                start(&scene, hold_lock, &actors[i]);
        assert_string_equal(scene.trace, "ac");
        assert_int_equal(wait_list_count(&scene.locks, "x"), 3);

        wait_list_signal(&scene.locks, "release");
        play(&scene);
        assert_string_equal(scene.trace, "acbd");
        for (size_t i = 0; i < WAIT_LIST_BUCKETS; i++)
                assert_true(LIST_EMPTY(&scene.locks.buckets[i]));
}

static void pass_signal_on(void *userdata) {
        Actor *actor = userdata;
        auto_waiter Waiter turn;

        waiter_join(&turn, &actor->scene->locks, actor->key);
        (void) waiter_wait(&turn, NEVER);
        note(actor->scene, actor->name);
        waiter_signal_next(&turn);
        actor->scene->running--;
}

static void test_a_signal_is_passed_on_in_the_order_of_joining(void **) {
        Scene scene = {};
        Actor actors[] = { { &scene, "x", .name = 'a' },
                           { &scene, "x", .name = 'b' },
                           { &scene, "x", .name = 'c' } };

        for (size_t i = 0; i < ELEMENTSOF(actors); i++)
                start(&scene, pass_signal_on, &actors[i]);
        wait_list_signal_first(&scene.locks, "x");
        play(&scene);
        assert_string_equal(scene.trace, "abc");
}

static void read_three_times(void *userdata) {
        Scene *scene = userdata;
        auto_buffer Buffer buffer = {};

        scene->results[0] = task_read(scene->fds[0], &buffer, 8, after(MSEC));
        (void) send(scene->fds[1], "x", 1, 0);
        fd_close(&scene->fds[1]);

        scene->results[1] = task_read(scene->fds[0], &buffer, 8, NEVER);
        note(scene, buffer_data(&buffer)[0]);
        scene->results[2] = task_read(scene->fds[0], &buffer, 8, NEVER);
        scene->running--;
}

static void test_reads_time_out_deliver_and_end(void **) {
        Scene scene = {};

        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, scene.fds), 0);
        start(&scene, read_three_times, &scene);
        play(&scene);
        fd_close(&scene.fds[0]);

        assert_int_equal(scene.results[0], -ETIMEDOUT);
        assert_int_equal(scene.results[1], 0);
        assert_string_equal(scene.trace, "x");
        assert_int_equal(scene.results[2], -ECONNRESET);
}

/* The key is the address of the actor's client, if that is anonymous. A '!' is noted for a failure. */
static void hold_permit(void *userdata) {
        Actor *actor = userdata;
        auto_permit Permit permit = {};

        actor->task = task_current();
        actor->client.address = actor->key;
        task_set_anonymous_client(actor->task, actor->key ? &actor->client : NULL);
        if (semaphore_acquire(&actor->scene->semaphore, NEVER, &permit) < 0)
                actor->name = '!';
        note(actor->scene, actor->name);
        task_sleep(MSEC);
        actor->scene->running--;
}

static void test_permits_go_in_order_and_addresses_take_turns(void **) {
        Scene scene = { .semaphore = { .limit = 1, .taken = 1 } };
        Actor actors[] = {
                { &scene, "crowd", .name = 'a' }, { &scene, "crowd", .name = 'b' },
                { &scene, "crowd", .name = 'c' }, { &scene, "crowd", .name = 'd' },
                { &scene, "other", .name = 'x' }, { &scene, .name = '1' },
                { &scene, .name = '2' },
        };

        for (size_t i = 0; i < ELEMENTSOF(actors); i++)
                start(&scene, hold_permit, &actors[i]);
        actors[1].client.is_cut_off = true;
        task_wake(actors[1].task);
        assert_true(sd_event_run(task_event(), 0) > 0);

        permit_release(&(Permit) { .semaphore = &scene.semaphore });
        play(&scene);
        assert_string_equal(scene.trace, "!ax1c2d");
        assert_int_equal(scene.semaphore.taken, 0);
}

static void test_budget_always_leaves_room_and_adds_up(void **) {
        Budget budget = { .size = 64 * MIB };
        Charge charges[64];
        unsigned seed = 1, refusals = 0;

        for (size_t i = 0; i < ELEMENTSOF(charges); i++)
                charges[i] = (Charge) { .account = { &budget, { { (char) ('a' + i % 4) } } } };

        for (int step = 0; step < 10000; step++) {
                size_t index = (size_t) rand_r(&seed) % ELEMENTSOF(charges), held = 0, used = 0,
                       before = charges[index].size, size = (size_t) rand_r(&seed) % (4 * MIB);

                bool is_granted = charge_resize(&charges[index], size) >= 0;
                for (size_t i = 0; i < ELEMENTSOF(charges); i++) {
                        size_t counted = charges[i].size > CHARGE_FREE ? charges[i].size : 0;

                        used += counted;
                        held += i % 4 == index % 4 ? counted : 0;
                }
                refusals += !is_granted;
                assert_int_equal(charges[index].size, is_granted ? size : before);
                assert_int_equal(budget.used, used);
                assert_true(is_granted || size > MAX(before, CHARGE_FREE));
                assert_true(!is_granted || size <= MAX(before, CHARGE_FREE) || held <= budget.size - used);
        }
        assert_true(refusals > 0);

        for (size_t i = 0; i < ELEMENTSOF(charges); i++)
                charge_release(&charges[i]);
        assert_int_equal(budget.used + json_object_size(budget.held), 0);
        json_decref(budget.held);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_locks_are_per_key_and_first_come_first_served),
                cmocka_unit_test(test_a_signal_is_passed_on_in_the_order_of_joining),
                cmocka_unit_test(test_permits_go_in_order_and_addresses_take_turns),
                cmocka_unit_test(test_budget_always_leaves_room_and_adds_up),
                cmocka_unit_test(test_reads_time_out_deliver_and_end),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
