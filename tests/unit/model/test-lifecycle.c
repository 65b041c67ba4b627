/* test-lifecycle.c: the state machine, for every pair of a verb and a state, and for random queues. */
#include "lib/model/lifecycle.h"
#include "tests/unit/unit.h"

#define SEED 17
#define WALKS 2000
#define WALK_LENGTH 40

static const char *const resting[] = { "creating", "running", "paused", "suspended",
                                       "stopped",  "failed",  "deleted" };

/* What docs/lifecycle.md promises, written down apart from the table that is tested. Each cell is the state
 * that the worker's step leads to, "=" if the verb succeeds with nothing to do, or "x" if it is a conflict.
 */
/* clang-format off */
static const char *const expected[][1 + ELEMENTSOF(resting)] = {
        /*                     creating   running      paused       suspended    stopped      failed     deleted */
        { "create",            "running", "=",         "x",         "x",         "x",         "x",       "x" },
        { "pause",             "x",       "paused",    "=",         "x",         "x",         "x",       "x" },
        { "resume",            "x",       "=",         "running",   "x",         "x",         "x",       "x" },
        { "suspend",           "x",       "suspended", "suspended", "=",         "x",         "x",       "x" },
        { "restore",           "x",       "=",         "x",         "running",   "x",         "x",       "x" },
        { "stop",              "x",       "stopped",   "stopped",   "stopped",   "=",         "x",       "x" },
        { "kill",              "x",       "stopped",   "stopped",   "stopped",   "=",         "x",       "x" },
        { "start",             "x",       "=",         "x",         "x",         "running",   "x",       "x" },
        { "wake",              "x",       "=",         "running",   "running",   "running",   "x",       "x" },
        { "update",            "x",       "running",   "paused",    "suspended", "stopped",   "x",       "x" },
        { "grow",              "x",       "running",   "paused",    "suspended", "stopped",   "x",       "x" },
        { "capture",           "x",       "running",   "x",         "x",         "x",         "x",       "x" },
        { "fork",              "x",       "running",   "x",         "x",         "x",         "x",       "x" },
        { "checkpoint",        "x",       "running",   "x",         "x",         "x",         "x",       "x" },
        { "rollback",          "x",       "suspended", "suspended", "suspended", "suspended", "x",       "x" },
        { "rollback_and_wake", "x",       "running",   "running",   "running",   "running",   "x",       "x" },
        { "enable_snapshots",  "x",       "running",   "paused",    "suspended", "stopped",   "x",       "x" },
        { "disable_snapshots", "x",       "running",   "paused",    "suspended", "stopped",   "x",       "x" },
        { "move",              "x",       "x",         "x",         "suspended", "stopped",   "failed",  "x" },
        { "arrive",            "x",       "running",   "paused",    "suspended", "stopped",   "x",       "x" },
        { "delete",            "deleted", "deleted",   "deleted",   "deleted",   "deleted",   "deleted", "=" },
};

/* A worker that died in a step finds the sandbox in a passing state. Only these verbs go on from there. */
static const char *const interrupted[][6] = {
        { "pausing",    "pause" },
        { "resuming",   "resume", "wake" },
        { "suspending", "suspend" },
        { "restoring",  "restore", "wake", "rollback", "rollback_and_wake" },
        { "stopping",   "stop", "kill" },
        { "starting",   "start", "wake" },
        { "deleting",   "delete" },
};
/* clang-format on */

static const char *outcome(Verb verb, SandboxState state) {
        if (transition_find(verb, state))
                return state_name(state_after(verb, state));

        assert_int_equal(state_after(verb, state), state);
        return verb_is_done(verb, state) ? "=" : "x";
}

static void test_every_verb_in_every_resting_state(void **) {
        assert_int_equal(ELEMENTSOF(expected), VERB_COUNT - 1);

        for (size_t row = 0; row < ELEMENTSOF(expected); row++)
                for (size_t i = 0; i < ELEMENTSOF(resting); i++) {
                        const char *pair = FORMAT("%s when %s", expected[row][0], resting[i]);

                        assert_string_equal(
                                FORMAT("%s: %s", pair,
                                       outcome(verb_parse(expected[row][0]), state_parse(resting[i]))),
                                FORMAT("%s: %s", pair, expected[row][i + 1]));
                }
}

static void test_every_verb_in_every_passing_state(void **) {
        assert_int_equal(ELEMENTSOF(resting) + ELEMENTSOF(interrupted), STATE_COUNT - 1);

        for (size_t i = 0; i < ELEMENTSOF(interrupted); i++)
                for (Verb verb = VERB_CREATE; verb < VERB_COUNT; verb++) {
                        SandboxState state = state_parse(interrupted[i][0]);

                        assert_int_equal(transition_find(verb, state) != NULL,
                                         str_in_list(verb_name(verb), interrupted[i] + 1));
                        assert_false(verb_is_done(verb, state));
                }
}

static void test_names_go_both_ways(void **) {
        for (SandboxState state = STATE_CREATING; state < STATE_COUNT; state++)
                assert_int_equal(state_parse(state_name(state)), state);
        for (Verb verb = VERB_CREATE; verb < VERB_COUNT; verb++)
                assert_int_equal(verb_parse(verb_name(verb)), verb);

        assert_int_equal(state_parse("Running"), STATE_NONE);
        assert_int_equal(verb_parse(NULL), VERB_NONE);
}

static void test_a_verb_of_a_later_release_is_a_conflict(void **) {
        for (SandboxState state = STATE_CREATING; state < STATE_COUNT; state++)
                assert_string_equal(outcome(verb_parse("teleport"), state), "x");
}

/* The database counts a queued verb's memory by VERB_WAKES, and calls are let past a verb by
 * VERB_LEAVES_GUEST. */
static void test_properties_agree_with_the_transitions(void **) {
        for (Verb verb = VERB_CREATE; verb < VERB_COUNT; verb++)
                for (SandboxState state = STATE_CREATING; state < STATE_COUNT; state++) {
                        const Transition *transition = transition_find(verb, state);
                        if (!transition)
                                continue;

                        assert_int_equal(verb_has(verb, VERB_WAKES), transition->to == STATE_RUNNING);
                        assert_int_equal(transition->to == STATE_NONE, transition->passing == STATE_NONE);
                        if (verb_has(verb, VERB_LEAVES_GUEST))
                                assert_int_equal(transition->to, STATE_NONE);
                }
}

static void test_random_walks_keep_the_rules(void **) {
        unsigned seed = SEED;

        for (int walk = 0; walk < WALKS; walk++) {
                SandboxState state = STATE_CREATING;

                for (int i = 0; i < WALK_LENGTH && state != STATE_DELETED; i++) {
                        Verb verb = VERB_CREATE + rand_r(&seed) % (VERB_COUNT - 1);
                        const Transition *transition = transition_find(verb, state);
                        SandboxState next = state_after(verb, state);

                        /* A step that is interrupted is taken up again as the same step. */
                        if (transition && transition->passing)
                                assert_ptr_equal(transition_find(verb, transition->passing), transition);

                        /* Asking twice is as good as asking once, and a sandbox can always be deleted. */
                        assert_int_equal(state_after(verb, next), next);
                        assert_int_equal(state_after(VERB_DELETE, next), STATE_DELETED);
                        if (next != STATE_CREATING && next != STATE_DELETED)
                                assert_int_equal(state_after(VERB_WAKE, next), STATE_RUNNING);
                        state = next;
                }
        }
}

static void test_what_users_are_told_of_a_sandbox_on_its_way(void **) {
        assert_int_equal(state_heading_for(STATE_RUNNING, STATE_PAUSED), STATE_PAUSING);
        assert_int_equal(state_heading_for(STATE_RESTORING, STATE_SUSPENDED), STATE_SUSPENDING);
        assert_int_equal(state_heading_for(STATE_PAUSED, STATE_STOPPED), STATE_STOPPING);
        assert_int_equal(state_heading_for(STATE_FAILED, STATE_DELETED), STATE_DELETING);
        assert_int_equal(state_heading_for(STATE_STOPPED, STATE_STOPPED), STATE_STOPPED);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_every_verb_in_every_resting_state),
                cmocka_unit_test(test_every_verb_in_every_passing_state),
                cmocka_unit_test(test_names_go_both_ways),
                cmocka_unit_test(test_a_verb_of_a_later_release_is_a_conflict),
                cmocka_unit_test(test_properties_agree_with_the_transitions),
                cmocka_unit_test(test_random_walks_keep_the_rules),
                cmocka_unit_test(test_what_users_are_told_of_a_sandbox_on_its_way),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
