/* test-idle-policy.c: when idle policies act, first by example and then as rules over random policies. Every
 * clock starts at second 0 unless a test moves it. */
#include <inttypes.h>
#include <stdlib.h>

#include "lib/model/idle_policy.h"
#include "tests/unit/unit.h"

#define LADDER                                                                                               \
        "{'stages': [{'condition_set': 'access_idle', 'at': '10s', 'action': 'pause'},"                      \
        " {'condition_set': 'access_idle', 'at': '1m', 'action': 'suspend'},"                                \
        " {'condition_set': 'command_idle', 'at': '1h', 'action': 'delete'}]}"

#define WHILE_BUSY                                                                                           \
        "{'condition_sets': {'guest_activity': {'max_guest_idle_extension': '30s'}},"                        \
        " 'stages': [{'condition_set': 'guest_activity', 'at': '10s', 'action': 'stop'}]}"

/* A sandbox with no lifetime. */
#define IN(state_, ...) ((Sandbox) { .state = (state_), .ends_at = NEVER, __VA_ARGS__ })

static IdleEvent next_event(const char *policy, Sandbox sandbox, bool is_in_use, int64_t now) {
        auto_json json_t *parsed = parse(policy);

        sandbox.auto_lifecycle = parsed;
        return idle_next_event(&sandbox, is_in_use, now * SEC);
}

static IdleEvent expect(const char *policy, Sandbox sandbox, int64_t now, Verb action, int64_t at) {
        IdleEvent event = next_event(policy, sandbox, false, now);

        assert_int_equal(event.at, action ? at * SEC : NEVER);
        assert_int_equal(event.action, action);
        return event;
}

static void test_each_state_waits_for_a_more_severe_stage(void **) {
        expect(LADDER, IN(STATE_RUNNING), 0, VERB_PAUSE, 10);
        expect(LADDER, IN(STATE_PAUSED), 0, VERB_SUSPEND, 60);
        expect(LADDER, IN(STATE_SUSPENDED), 0, VERB_DELETE, 3600);
        expect(LADDER, IN(STATE_STOPPED), 0, VERB_DELETE, 3600);
        expect(LADDER, IN(STATE_RESTORING), 0, VERB_NONE, 0);
        expect("{}", IN(STATE_RUNNING), 0, VERB_NONE, 0);
}

static void test_the_most_severe_of_those_due_wins(void **) {
        expect(LADDER, IN(STATE_RUNNING), 61, VERB_SUSPEND, 60);
        expect(LADDER, IN(STATE_RUNNING), 4000, VERB_DELETE, 3600);
}

static void test_each_set_has_its_own_clock(void **) {
        expect(LADDER, IN(STATE_RUNNING, .accessed_at = 2 * HOUR), 0, VERB_DELETE, 3600);
        expect(LADDER, IN(STATE_STOPPED, .commanded_at = 5 * SEC), 0, VERB_DELETE, 3605);

        IdleEvent in_use = next_event(LADDER, IN(STATE_RUNNING), true, 5000);
        assert_int_equal(in_use.action, VERB_PAUSE);
        assert_int_equal(in_use.at, 5010 * SEC);
}

static void test_a_busy_guest_is_spared_only_so_long(void **) {
        Sandbox early = IN(STATE_RUNNING, .guest_active_at = 10 * SEC);
        Sandbox late = IN(STATE_RUNNING, .guest_active_at = 35 * SEC);

        assert_true(expect(WHILE_BUSY, early, 20, VERB_STOP, 20).waits_for_quiet_guest);
        assert_false(expect(WHILE_BUSY, late, 40, VERB_STOP, 40).waits_for_quiet_guest);
        assert_false(expect(WHILE_BUSY, IN(STATE_PAUSED), 10, VERB_STOP, 10).waits_for_quiet_guest);
}

static void test_a_lifetime_ends_in_its_action_and_then_in_deletion(void **) {
        auto_json json_t *lifetime = parse("{'action': 'suspend'}");
        Sandbox sandbox = { .state = STATE_RUNNING, .lifetime = lifetime, .ends_at = 5 * SEC };

        expect(LADDER, sandbox, 0, VERB_SUSPEND, 5);
        sandbox.state = STATE_SUSPENDED;
        expect(LADDER, sandbox, 0, VERB_DELETE, 5);
}

static void test_a_wake_lengthens_a_short_timeout_and_invents_none(void **) {
        auto_json json_t *brief = parse("{'seconds': 10}"), *only_retention = parse("{'paused_seconds': 60}");

        assert_int_equal(lifetime_after_wake(brief, false), 10);
        assert_int_equal(lifetime_after_wake(brief, true), 300);
        assert_int_equal(lifetime_after_wake(only_retention, false), -1);
        assert_int_equal(lifetime_after_wake(only_retention, true), -1);
}

static void test_the_default_and_the_shorthand(void **) {
        auto_json json_t *standard = idle_policy_default(),
                         *deleting = idle_policy_from_shorthand(MINUTE, "delete");
        auto_json json_t *on_command = parse("{'wake': {'on': ['command']}}"), *ladder = parse(LADDER);

        assert_int_equal(idle_policy_check(standard, &(Fault) {}), 0);
        assert_string_equal(field_text(idle_policy_single_stage(standard), "at"), "21600s");
        assert_null(idle_policy_single_stage(ladder));
        assert_true(idle_policy_wakes(standard, false));
        assert_false(idle_policy_wakes(deleting, true));
        assert_true(idle_policy_wakes(on_command, true));
        assert_false(idle_policy_wakes(on_command, false));
}

/* The property tests. Each seed gives one case, so a failure's message is enough to repeat it. */

#define SEEDS 5000
#define STAGES_MAX 5
#define SECONDS_MAX 40 /* Small, so that times often coincide. */

#define require(condition, seed)                                                                             \
        do {                                                                                                 \
                if (!(condition)) {                                                                          \
                        print_error("With the seed %u:\n", (seed));                                          \
                        assert_true(condition);                                                              \
                }                                                                                            \
        } while (0)

/* Both are in the order of severity, and each state is the one that the action at its index leads to. */
static const char *const actions[] = { "none", "pause", "suspend", "stop", "delete" };
static const SandboxState states[] = { STATE_RUNNING, STATE_PAUSED, STATE_SUSPENDED, STATE_STOPPED };
static const char *const sets[] = { "access_idle", "command_idle", "guest_activity" };

typedef struct RandomStage {
        size_t set, severity;
        usec_t after;
} RandomStage;

typedef struct Case {
        RandomStage stages[STAGES_MAX];
        size_t count;
        usec_t extension; /* NEVER if a busy guest is spared without end. */
        size_t reached;   /* The index of the sandbox's state. */
        Sandbox sandbox;
        usec_t now;
} Case;

static size_t below(size_t limit) {
        return (size_t) random() % limit;
}

static usec_t some_seconds(void) {
        return (usec_t) (1 + below(SECONDS_MAX)) * SEC;
}

static json_t *duration(usec_t span) {
        return json_sprintf("%" PRId64 "s", span / SEC);
}

/* The policy need not be a valid one. The sandbox's clocks are never ahead of now. */
static Case random_case(unsigned seed) {
        json_t *stages = json_array();
        Case c = {};

        srandom(seed);
        c.count = below(STAGES_MAX + 1);
        for (size_t i = 0; i < c.count; i++) {
                RandomStage *stage = &c.stages[i];

                stage->set = below(ELEMENTSOF(sets));
                stage->severity = below(ELEMENTSOF(actions));
                stage->after = some_seconds();
                json_array_append_new(stages,
                                      json_pack("{ss so ss}", "condition_set", sets[stage->set], "at",
                                                duration(stage->after), "action", actions[stage->severity]));
        }

        c.extension = below(2) ? some_seconds() : NEVER;
        c.reached = below(ELEMENTSOF(states));
        c.sandbox = IN(states[c.reached]);
        c.sandbox.accessed_at = some_seconds();
        c.sandbox.commanded_at = some_seconds();
        c.sandbox.guest_active_at = some_seconds();
        c.now = (SECONDS_MAX - 1) * SEC + some_seconds();
        c.sandbox.auto_lifecycle =
                json_pack("{s{s{} s{} s{so*}} so}", "condition_sets", sets[0], sets[1], sets[2],
                          "max_guest_idle_extension", c.extension == NEVER ? NULL : duration(c.extension),
                          "stages", stages);
        assert_non_null(c.sandbox.auto_lifecycle);
        return c;
}

static void case_done(Case *c) {
        json_decref(c->sandbox.auto_lifecycle);
}

#define auto_case auto_cleanup(case_done)

static size_t severity_of(Verb action) {
        size_t severity = ELEMENTSOF(actions) - 1;

        while (severity > 0 && !streq(actions[severity], verb_name(action)))
                severity--;
        return severity;
}

/* Whether the stage's condition holds at that time, as the manual words it. */
static bool is_met(const Case *c, const RandomStage *stage, usec_t time) {
        const Sandbox *sandbox = &c->sandbox;
        usec_t unaccessed = time - sandbox->accessed_at;

        if (streq(sets[stage->set], "command_idle"))
                return time - sandbox->commanded_at >= stage->after;
        if (streq(sets[stage->set], "access_idle"))
                return unaccessed >= stage->after;
        return unaccessed >= stage->after &&
               (time - sandbox->guest_active_at >= stage->after || unaccessed - stage->after >= c->extension);
}

/* The severity of the action that is called for at that time, or 0. */
static size_t most_severe_met(const Case *c, usec_t time) {
        size_t severity = 0;

        for (size_t i = 0; i < c->count; i++)
                if (c->stages[i].severity > c->reached && is_met(c, &c->stages[i], time))
                        severity = MAX(severity, c->stages[i].severity);
        return severity;
}

static void test_a_policy_is_valid_exactly_if_each_set_rises(void **) {
        for (unsigned seed = 1; seed <= SEEDS; seed++) {
                auto_case Case c = random_case(seed);
                bool rises = true;

                for (size_t i = 0; i < c.count; i++)
                        for (size_t j = i + 1; j < c.count; j++)
                                if (c.stages[i].set == c.stages[j].set)
                                        rises &= c.stages[i].after < c.stages[j].after &&
                                                 c.stages[i].severity <= c.stages[j].severity;
                require((idle_policy_check(c.sandbox.auto_lifecycle, &(Fault) {}) == 0) == rises, seed);
        }
}

static void test_the_event_is_the_most_severe_that_is_due_or_else_the_first_to_come(void **) {
        for (unsigned seed = 1; seed <= SEEDS; seed++) {
                auto_case Case c = random_case(seed);
                IdleEvent event = idle_next_event(&c.sandbox, false, c.now);
                size_t due = most_severe_met(&c, c.now);

                require((event.at <= c.now) == (due > 0), seed);
                if (due > 0)
                        require(severity_of(event.action) == due, seed);
                else if (event.at == NEVER)
                        require(event.action == VERB_NONE && most_severe_met(&c, DAY) == 0, seed);
                else
                        require(most_severe_met(&c, event.at - 1) == 0 && most_severe_met(&c, event.at) > 0,
                                seed);
        }
}

/* The worker sets no timer when a sandbox is accessed, which is safe only because of this. */
static void test_activity_never_brings_the_next_action_nearer(void **) {
        for (unsigned seed = 1; seed <= SEEDS; seed++) {
                auto_case Case c = random_case(seed);
                usec_t *clocks[] = { &c.sandbox.accessed_at, &c.sandbox.commanded_at,
                                     &c.sandbox.guest_active_at };
                usec_t before = idle_next_event(&c.sandbox, false, 0).at;

                *clocks[below(ELEMENTSOF(clocks))] = c.now;
                require(idle_next_event(&c.sandbox, false, 0).at >= before, seed);
        }
}

static void test_no_stage_acts_on_a_sandbox_in_use(void **) {
        for (unsigned seed = 1; seed <= SEEDS; seed++) {
                auto_case Case c = random_case(seed);

                require(idle_next_event(&c.sandbox, true, c.now).at > c.now, seed);
        }
}

/* An action that the state machine refused, or that changed nothing, would be queued again without end. */
static void test_following_a_policy_takes_only_transitions_and_comes_to_an_end(void **) {
        for (unsigned seed = 1; seed <= SEEDS; seed++) {
                auto_case Case c = random_case(seed);

                for (size_t taken = 0;; taken++) {
                        IdleEvent event = idle_next_event(&c.sandbox, false, c.now);
                        if (event.at == NEVER)
                                break;

                        require(transition_find(event.action, c.sandbox.state), seed);
                        require(taken < ELEMENTSOF(states) - c.reached, seed);
                        c.sandbox.state = state_after(event.action, c.sandbox.state);
                        c.now = MAX(c.now, event.at);
                }
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_each_state_waits_for_a_more_severe_stage),
                cmocka_unit_test(test_the_most_severe_of_those_due_wins),
                cmocka_unit_test(test_each_set_has_its_own_clock),
                cmocka_unit_test(test_a_busy_guest_is_spared_only_so_long),
                cmocka_unit_test(test_a_lifetime_ends_in_its_action_and_then_in_deletion),
                cmocka_unit_test(test_a_wake_lengthens_a_short_timeout_and_invents_none),
                cmocka_unit_test(test_the_default_and_the_shorthand),
                cmocka_unit_test(test_a_policy_is_valid_exactly_if_each_set_rises),
                cmocka_unit_test(test_the_event_is_the_most_severe_that_is_due_or_else_the_first_to_come),
                cmocka_unit_test(test_activity_never_brings_the_next_action_nearer),
                cmocka_unit_test(test_no_stage_acts_on_a_sandbox_in_use),
                cmocka_unit_test(test_following_a_policy_takes_only_transitions_and_comes_to_an_end),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
