/* test-task.c: tasks and their locks. They only record what happens: cmocka cannot jump out of their stacks.
 */
#include <sys/socket.h>

#include "lib/task/keyed.h"
#include "unit.h"

typedef struct Scene {
        KeyedList locks;
        char trace[32];
        int running, fds[2], results[3];
} Scene;

typedef struct Actor {
        Scene *scene;
        const char *key;
        char name;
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
        auto_keyed Keyed lock, release;

        keyed_join(&release, &actor->scene->locks, "release");
        keyed_lock(&lock, &actor->scene->locks, actor->key);
        note(actor->scene, actor->name);
        (void) keyed_wait(&release, NEVER);
        actor->scene->running--;
}

static void test_locks_are_per_key_and_first_come_first_served(void **) {
        Scene scene = {};
        Actor actors[] = {
                { &scene, "x", 'a' }, { &scene, "x", 'b' }, { &scene, "y", 'c' }, { &scene, "x", 'd' }
        };

        for (size_t i = 0; i < ELEMENTSOF(actors); i++)
                start(&scene, hold_lock, &actors[i]);
        assert_string_equal(scene.trace, "ac");
        assert_int_equal(keyed_count(&scene.locks, "x"), 3);

        keyed_signal(&scene.locks, "release");
        play(&scene);
        assert_string_equal(scene.trace, "acbd");
        assert_true(LIST_EMPTY(&scene.locks));
}

static void pass_signal_on(void *userdata) {
        Actor *actor = userdata;
        auto_keyed Keyed turn;

        keyed_join(&turn, &actor->scene->locks, actor->key);
        (void) keyed_wait(&turn, NEVER);
        note(actor->scene, actor->name);
        keyed_signal_next(&turn);
        actor->scene->running--;
}

static void test_a_signal_is_passed_on_in_the_order_of_joining(void **) {
        Scene scene = {};
        Actor actors[] = { { &scene, "x", 'a' }, { &scene, "x", 'b' }, { &scene, "x", 'c' } };

        for (size_t i = 0; i < ELEMENTSOF(actors); i++)
                start(&scene, pass_signal_on, &actors[i]);
        keyed_signal_first(&scene.locks, "x");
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

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_locks_are_per_key_and_first_come_first_served),
                cmocka_unit_test(test_a_signal_is_passed_on_in_the_order_of_joining),
                cmocka_unit_test(test_reads_time_out_deliver_and_end),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
