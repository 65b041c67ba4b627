/* test-turns.c: how parties share a semaphore, a wait list and the event loop. The tasks only record what
 * happens, because cmocka cannot jump out of their stacks. */
#include <poll.h>
#include <sys/eventfd.h>

#include "lib/task/offload.h"
#include "lib/task/run_queue.h"
#include "lib/task/semaphore.h"
#include "lib/task/wait_list.h"
#include "tests/unit/unit.h"

#define PARTIES 4
#define USERS 24

static const char *const party_names[PARTIES] = { "a", "b", "c", "d" };

static void settle(void) {
        for (int turns = 0; sd_event_run(task_event(), 0) > 0; turns++)
                assert_true(turns < 100000);
}

static void spawn_for(const char *party, void (*function)(void *), void *userdata, Task **ret) {
        assert_int_equal(task_spawn(function, userdata, ret), 0);
        task_set_party(*ret, party);
}

typedef enum UserState {
        ABSENT,
        WAITING,
        HOLDING,
} UserState;

typedef struct User {
        Semaphore *semaphore;
        size_t party;
        UserState state;
        int arrival;
        Task *task;
} User;

/* It holds its permit until the test makes it absent. */
static void use_permit(void *userdata) {
        User *user = userdata;
        auto_permit Permit permit = {};

        if (semaphore_acquire(user->semaphore, NEVER, &permit) >= 0)
                user->state = HOLDING;
        while (user->state == HOLDING)
                (void) task_park(NEVER);
}

static size_t count_held(const User *users, size_t party) {
        size_t count = 0;

        for (size_t i = 0; i < USERS; i++)
                count += users[i].state == HOLDING && users[i].party == party;
        return count;
}

/* Checks the rules after one user has come or gone. Returns the number of users who wait. */
static size_t check_step(const Semaphore *semaphore, const User *before, const User *users) {
        size_t taken = 0, waiting = 0;

        for (size_t party = 0; party < PARTIES; party++)
                taken += count_held(users, party);
        assert_int_equal(semaphore->taken, taken);
        assert_true(taken <= semaphore->limit);

        for (size_t i = 0; i < USERS; i++) {
                const User *user = &users[i];
                size_t held = count_held(users, user->party), vacant = semaphore->limit - taken;

                if (user->state == WAITING) {
                        waiting++;
                        assert_true(vacant <= (held == 0 ? 0 : semaphore->reserved));
                }
                if (user->state != HOLDING || before[i].state == HOLDING)
                        continue;

                assert_true(held == 1 || vacant >= semaphore->reserved);
                for (const User *other = users; other < users + USERS; other++)
                        if (other->state == WAITING)
                                assert_true(other->party == user->party
                                                    ? other->arrival > user->arrival
                                                    : count_held(users, other->party) >= held - 1);
        }
        return waiting;
}

static void dismiss(User *user) {
        user->state = ABSENT;
        task_wake(user->task);
        settle();
}

static void test_a_permit_goes_to_the_party_that_holds_fewest(void **) {
        for (unsigned seed = 1; seed <= 12; seed++) {
                Semaphore semaphore = { .limit = 1 + seed % 6, .reserved = seed / 5 };
                User users[USERS] = {}, before[USERS];
                unsigned state = seed;
                size_t waits = 0;

                for (int step = 0; step < 600; step++) {
                        User *user = &users[rand_r(&state) % USERS];

                        memcpy(before, users, sizeof(users));
                        if (user->state == HOLDING)
                                dismiss(user);
                        else if (user->state == ABSENT) {
                                /* The first party comes more often than all the others together. */
                                size_t party = rand_r(&state) % 2 ? 0 : (size_t) rand_r(&state) % PARTIES;

                                *user = (User) { &semaphore, party, WAITING, .arrival = step };
                                spawn_for(party_names[party], use_permit, user, &user->task);
                                settle();
                        }
                        waits += check_step(&semaphore, before, users);
                }
                assert_true(waits > 0);

                for (size_t i = 0; semaphore.taken > 0; i++)
                        if (users[i % USERS].state == HOLDING)
                                dismiss(&users[i % USERS]);
                assert_true(TAILQ_EMPTY(&semaphore.waiting.lines));
        }
}

static void test_parties_with_equal_loads_take_turns(void **) {
        FairQueue queue = {};
        FairEntry entries[6] = {};
        char parties[] = "aaabbc", order[sizeof(parties)] = {};

        for (size_t i = 0; i < ELEMENTSOF(entries); i++)
                assert_int_equal(fair_queue_join(&queue, &entries[i], FORMAT("%c", parties[i]), &parties[i]),
                                 0);
        assert_int_equal(fair_queue_add_load(&queue, "c", 5), 0);
        for (size_t i = 0; i < ELEMENTSOF(entries); i++)
                order[i] = *(char *) fair_queue_take_next(&queue);

        assert_string_equal(order, "ababac");
        assert_null(fair_queue_take_next(&queue));
        assert_null(fair_queue_take_from_longest(&queue));
        fair_queue_halve_loads(&queue, 2);
        assert_int_equal(fair_queue_load(&queue, "c"), 1);
        fair_queue_halve_loads(&queue, 200);
        assert_true(TAILQ_EMPTY(&queue.lines));
}

typedef struct Crowd {
        int doorbell, slices, rung_at, answered_at;
        bool is_over;
} Crowd;

static void use_up_slice(void) {
        for (usec_t until = after(TIME_SLICE); monotonic() <= until;)
                continue;
}

static void compute(void *userdata) {
        Crowd *crowd = userdata;

        while (!crowd->is_over) {
                if (++crowd->slices == crowd->rung_at)
                        (void) eventfd_write(crowd->doorbell, 1);
                use_up_slice();
                task_yield();
        }
}

static void answer_doorbell(void *userdata) {
        Crowd *crowd = userdata;

        (void) task_wait_fd(crowd->doorbell, EPOLLIN, NEVER);
        crowd->answered_at = crowd->slices;
        crowd->is_over = true;
}

static void test_a_quiet_party_overtakes_a_crowd_of_busy_tasks(void **) {
        auto_fd int doorbell = eventfd(0, EFD_CLOEXEC);
        Crowd crowd = { doorbell, .rung_at = 60 };
        Task *task;

        spawn_for("quiet", answer_doorbell, &crowd, &task);
        settle();
        for (int i = 0; i < 50; i++)
                spawn_for("busy", compute, &crowd, &task);
        settle();

        /* In the order of arrival it would come 50 slices late. It is late at all only if the kernel has
         * taken the processor away between two of them. */
        assert_in_range(crowd.answered_at, crowd.rung_at, crowd.rung_at + 5);
}

static int ignore_event(sd_event_source *, int, uint32_t, void *) {
        return 0;
}

static void set_flag(void *flag) {
        *(bool *) flag = true;
}

static void test_a_flood_of_events_does_not_starve_the_tasks(void **) {
        auto_fd int flood = eventfd(1, EFD_CLOEXEC);
        auto_cleanup(sd_event_source_disable_unrefp) sd_event_source *source = NULL;
        bool has_run = false;
        Task *task;

        assert_return_code(sd_event_add_io(task_event(), &source, flood, EPOLLIN, ignore_event, NULL), 0);
        spawn_for("a", set_flag, &has_run, &task);
        for (int turns = 0; turns < 100000 && !has_run; turns++)
                assert_true(sd_event_run(task_event(), 0) > 0);
        assert_true(has_run);
}

static void yield_then_park(void *has_ended) {
        task_wake(task_current());
        use_up_slice();
        task_yield();
        (void) task_park(NEVER);
        set_flag(has_ended);
}

static void test_a_yield_loses_no_wake(void **) {
        bool has_ended[2] = {};
        Task *task;

        spawn_for("a", yield_then_park, &has_ended[0], &task);
        spawn_for(NULL, yield_then_park, &has_ended[1], &task);
        settle();
        assert_true(has_ended[0] && has_ended[1]);
}

typedef struct Line {
        WaitList list;
        char order[8];
} Line;

static void pass_turn_on(void *userdata) {
        Line *line = userdata;
        auto_waiter Waiter turn;

        waiter_join_in_turn(&turn, &line->list, "room");
        (void) waiter_wait(&turn, NEVER);
        strlcat(line->order, task_party(), sizeof(line->order));
        waiter_signal_next(&turn);
}

static void test_parties_alternate_in_a_wait_list(void **) {
        Line line = {};
        Task *task;

        for (const char *party = "aaaabcb"; *party; party++) {
                spawn_for(FORMAT("%c", *party), pass_turn_on, &line, &task);
                settle();
        }
        wait_list_signal_first(&line.list, "room");
        settle();
        assert_string_equal(line.order, "abcabaa");
}

typedef struct Handshake {
        int begun, answered; /* Eventfds. */
        int result;
} Handshake;

/* This blocks until the loop has answered, which it could never do if this ran on it. */
static int await_answer(void *userdata) {
        const Handshake *handshake = userdata;
        struct pollfd answer = { .fd = handshake->answered, .events = POLLIN };

        (void) eventfd_write(handshake->begun, 1);
        return poll(&answer, 1, 20000) + (task_current() ? 100 : 0);
}

static void offload_handshake(void *userdata) {
        Handshake *handshake = userdata;

        handshake->result = offload_if(true, await_answer, handshake);
}

static void answer_handshake(void *userdata) {
        const Handshake *handshake = userdata;

        (void) task_wait_fd(handshake->begun, EPOLLIN, NEVER);
        (void) eventfd_write(handshake->answered, 1);
}

static void test_the_loop_goes_on_during_large_work(void **) {
        auto_fd int begun = eventfd(0, EFD_CLOEXEC), answered = eventfd(0, EFD_CLOEXEC);
        Handshake handshake = { begun, answered, .result = -1 };
        Task *task;

        spawn_for("a", offload_handshake, &handshake, &task);
        spawn_for("b", answer_handshake, &handshake, &task);
        while (handshake.result < 0)
                assert_true(sd_event_run(task_event(), 30 * SEC) > 0);
        assert_int_equal(handshake.result, 1);
}

static void test_a_value_is_large_by_its_text_or_by_its_number_of_parts(void **) {
        auto_free char *text = calloc(1, OFFLOAD_SIZE);
        auto_json json_t *small = parse("{'a': [1, 2, {'b': 'c'}]}"), *numerous = json_array(),
                         *lengthy = json_pack("{s[s%]}", "a", text, OFFLOAD_SIZE);

        for (int i = 0; i < 5000; i++)
                json_array_append_new(numerous, json_true());
        assert_false(json_is_large(NULL) || json_is_large(small));
        assert_true(json_is_large(numerous) && json_is_large(lengthy));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_a_permit_goes_to_the_party_that_holds_fewest),
                cmocka_unit_test(test_parties_with_equal_loads_take_turns),
                cmocka_unit_test(test_a_quiet_party_overtakes_a_crowd_of_busy_tasks),
                cmocka_unit_test(test_a_flood_of_events_does_not_starve_the_tasks),
                cmocka_unit_test(test_a_yield_loses_no_wake),
                cmocka_unit_test(test_parties_alternate_in_a_wait_list),
                cmocka_unit_test(test_the_loop_goes_on_during_large_work),
                cmocka_unit_test(test_a_value_is_large_by_its_text_or_by_its_number_of_parts),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
