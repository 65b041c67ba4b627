/* test-policy.c: when idle policies act. Every clock starts at second 0 unless a test moves it. */
#include "lib/model/store.h"
#include "tests/unit/unit.h"

#define LADDER                                                                                               \
        "{'stages': [{'condition_set': 'access_idle', 'at': '10s', 'action': 'pause'},"                      \
        " {'condition_set': 'access_idle', 'at': '1m', 'action': 'suspend'},"                                \
        " {'condition_set': 'command_idle', 'at': '1h', 'action': 'delete'}]}"

#define WHILE_BUSY                                                                                           \
        "{'condition_sets': {'guest_activity': {'max_guest_idle_extension': '30s'}},"                        \
        " 'stages': [{'condition_set': 'guest_activity', 'at': '10s', 'action': 'stop'}]}"

static IdleEvent expect(const char *policy, const char *columns, int64_t now, const char *action,
                        int64_t at) {
        auto_json json_t *row =
                json_merge(parse(columns), json_pack("{so}", "auto_lifecycle", parse(policy)));
        IdleEvent event = policy_next_event(row, now * SEC);

        assert_int_equal(event.at, action ? at * SEC : NEVER);
        if (action)
                assert_string_equal(verb_name(event.action), action);
        return event;
}

static void test_each_state_waits_for_a_more_severe_stage(void **) {
        expect(LADDER, "{'state': 'running'}", 0, "pause", 10);
        expect(LADDER, "{'state': 'paused'}", 0, "suspend", 60);
        expect(LADDER, "{'state': 'suspended'}", 0, "delete", 3600);
        expect(LADDER, "{'state': 'stopped'}", 0, "delete", 3600);
        expect(LADDER, "{'state': 'restoring'}", 0, NULL, 0);
        expect("{}", "{'state': 'running'}", 0, NULL, 0);
}

static void test_the_most_severe_of_those_due_wins(void **) {
        expect(LADDER, "{'state': 'running'}", 61, "suspend", 60);
        expect(LADDER, "{'state': 'running'}", 4000, "delete", 3600);
}

static void test_each_set_has_its_own_clock(void **) {
        expect(LADDER, "{'state': 'running', 'accessed_at': '1970-01-01T02:00:00Z'}", 0, "delete", 3600);
        expect(LADDER, "{'state': 'stopped', 'commanded_at': '1970-01-01T00:00:05Z'}", 0, "delete", 3605);
        expect(LADDER, "{'state': 'running', 'streaming': true}", 5000, "pause", 5010);
}

static void test_a_busy_guest_is_spared_only_so_long(void **) {
        const char *early = "{'state': 'running', 'guest_active_at': '1970-01-01T00:00:10Z'}";
        const char *late = "{'state': 'running', 'guest_active_at': '1970-01-01T00:00:35Z'}";

        assert_true(expect(WHILE_BUSY, early, 20, "stop", 20).waits_for_quiet_guest);
        assert_false(expect(WHILE_BUSY, late, 40, "stop", 40).waits_for_quiet_guest);
        assert_false(expect(WHILE_BUSY, "{'state': 'paused'}", 10, "stop", 10).waits_for_quiet_guest);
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

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_each_state_waits_for_a_more_severe_stage),
                cmocka_unit_test(test_the_most_severe_of_those_due_wins),
                cmocka_unit_test(test_each_set_has_its_own_clock),
                cmocka_unit_test(test_a_busy_guest_is_spared_only_so_long),
                cmocka_unit_test(test_the_default_and_the_shorthand),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
