/* test-rows.c: the checked decoders, and what a sandbox's queue predicts. */
#include "lib/model/operation.h"
#include "tests/unit/unit.h"

#define ID "'0190a000-0000-7000-8000-000000000001'"
#define TIME "'1970-01-01T00:00:02.000005Z'"

#define SANDBOX_ROW                                                                                               \
        "{'id': " ID ", 'organization_id': " ID ", 'node_id': " ID ", 'api': 'e2b', 'name': null,"                \
        " 'metadata': {}, 'env': {'A': 'b'}, 'template': 'seed', 'template_digest': 'd', 'default_user': 'user'," \
        " 'manifest': null, 'vcpu': 2, 'memory_mib': 512, 'disk_mib': 4096, 'max_processes': 64,"                 \
        " 'requested': {'vcpu': 1}, 'volumes': null, 'network_policy': null, 'e2b_network': null,"                \
        " 'auto_lifecycle': {}, 'lifetime': null, 'checkpoint_policy': null, 'state': 'running',"                 \
        " 'state_reason': 'requested', 'state_message': '', 'state_operation_id': null, 'generation': 3,"         \
        " 'driver': 'qemu', 'kit': null, 'agent_token': null, 'snapshot_id': null, 'arrives_from': null,"         \
        " 'created_at': " TIME ", 'updated_at': " TIME ", 'started_at': null, 'ends_at': null,"                   \
        " 'checkpoint_at': null, 'accessed_at': " TIME ", 'commanded_at': " TIME ","                              \
        " 'guest_active_at': " TIME ", 'held_since': null, 'instance_id': " ID ", 'activation_id': " ID "}"

#define OPERATION_ROW                                                                                            \
        "{'id': " ID ", 'organization_id': " ID ", 'sandbox_id': " ID                                            \
        ", 'volume_id': null, 'group_id': null,"                                                                 \
        " 'verb': 'teleport', 'reason': 'whim', 'input': null, 'state': 'queued', 'result_state': null,"         \
        " 'error_code': null, 'error_message': null, 'stages': null, 'created_at': '1970-01-01T00:00:02+00:00'," \
        " 'started_at': null, 'completed_at': null, 'updated_at': " TIME "}"

static int decode_with(const char *changes, Sandbox *sandbox) {
        auto_json json_t *row = json_merge(parse(SANDBOX_ROW), parse(changes));

        return sandbox_decode(row, sandbox);
}

static void test_a_row_becomes_a_sandbox(void **) {
        auto_sandbox Sandbox sandbox = {};

        assert_int_equal(decode_with("{}", &sandbox), 0);
        assert_int_equal(sandbox.state, STATE_RUNNING);
        assert_int_equal(sandbox.kind, SANDBOX_E2B);
        assert_int_equal(sandbox.shape.vcpu, 2);
        assert_int_equal(sandbox_cpu_quota(&sandbox), 1);
        assert_int_equal(sandbox.created_at, 2 * SEC + 5);
        assert_int_equal(sandbox.ends_at, NEVER);
        assert_string_equal(field_text(sandbox.env, "A"), "b");
        assert_null(sandbox.name);
        assert_null(sandbox.volumes);
        assert_null(uuid_or_null(&sandbox.snapshot));
        assert_false(sandbox_is_held(&sandbox));
}

static void test_no_column_may_be_missing(void **) {
        auto_json json_t *whole = parse(SANDBOX_ROW);
        const char *name;
        json_t *value;

        json_object_foreach(whole, name, value) {
                auto_json json_t *row = json_copy(whole);

                json_object_del(row, name);
                assert_int_equal(sandbox_decode(row, &(Sandbox) {}), -EBADMSG);
        }
}

static void test_a_bad_value_fails_and_leaves_the_sandbox_as_it_was(void **) {
        static const char *const bad[] = {
                "{'id': 'x'}",     "{'id': null}",        "{'vcpu': '2'}",
                "{'template': 1}", "{'state': 'dozing'}", "{'state': null}",
                "{'api': 7}",      "{'ends_at': 'now'}",  "{'metadata': null}",
        };
        auto_sandbox Sandbox sandbox = {};

        assert_int_equal(decode_with("{'name': 'kept'}", &sandbox), 0);
        for (size_t i = 0; i < ELEMENTSOF(bad); i++) {
                assert_int_equal(decode_with(bad[i], &sandbox), -EBADMSG);
                assert_string_equal(sandbox.name, "kept");
        }
}

/* In a rack that is being upgraded, a node meets what the upgraded ones have stored. */
static void test_names_of_a_later_release_are_read(void **) {
        auto_json json_t *row = parse(OPERATION_ROW);
        auto_operation Operation operation = {};
        auto_sandbox Sandbox sandbox = {};

        assert_int_equal(operation_decode(row, &operation), 0);
        assert_int_equal(operation.verb, VERB_NONE);
        assert_string_equal(operation.verb_name, "teleport");
        assert_false(operation_has_ended(&operation));

        assert_int_equal(decode_with("{'api': 'later', 'pending': ['teleport']}", &sandbox), 0);
        assert_true(kind_is_hidden(sandbox.kind));
        assert_true(sandbox.queue.interrupts_guest);
}

static void expect(const char *state, const char *pending, SandboxState destination, bool interrupts) {
        auto_sandbox Sandbox sandbox = {};

        assert_int_equal(decode_with(FORMAT("{'state': '%s', 'pending': [%s]}", state, pending), &sandbox),
                         0);
        assert_string_equal(state_name(sandbox.queue.destination), state_name(destination));
        assert_int_equal(sandbox.queue.interrupts_guest, interrupts);
}

static void test_a_queue_predicts_what_the_worker_will_do(void **) {
        expect("running", "", STATE_RUNNING, false);
        expect("running", "'update', 'grow'", STATE_RUNNING, false);
        expect("running", "'checkpoint'", STATE_RUNNING, true);
        expect("creating", "'create', 'pause'", STATE_PAUSED, true);
        expect("suspending", "'suspend', 'move', 'wake'", STATE_RUNNING, true);
        expect("restoring", "'rollback'", STATE_SUSPENDED, true);
        expect("failed", "'start', 'delete', 'wake'", STATE_DELETED, true);

        /* The worker refuses these, so a call must not count on them. */
        expect("suspended", "'resume'", STATE_SUSPENDED, true);
        expect("paused", "'start'", STATE_PAUSED, true);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_a_row_becomes_a_sandbox),
                cmocka_unit_test(test_no_column_may_be_missing),
                cmocka_unit_test(test_a_bad_value_fails_and_leaves_the_sandbox_as_it_was),
                cmocka_unit_test(test_names_of_a_later_release_are_read),
                cmocka_unit_test(test_a_queue_predicts_what_the_worker_will_do),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
