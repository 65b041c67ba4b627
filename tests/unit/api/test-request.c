/* test-request.c: what reads a request: bodies and cursors. */
#include "api/native/cursor.h"
#include "api/router/schema.h"
#include "tests/unit/unit.h"

static void refused(const char *body, FaultKind kind, const char *name, const char *words) {
        auto_free char *text = requote(body);
        json_t *value = NULL;
        Fault fault = {};

        assert_int_equal(schema_parse("CreateSandbox", text, strlen(text), &value, &fault), FAULTED);
        assert_int_equal(fault.kind, kind);
        assert_string_equal(fault.details[0].value, name);
        if (!strstr(fault.message, words))
                fail_msg("\"%s\" lacks \"%s\"", fault.message, words);
}

static void test_a_refusal_names_the_field_and_the_cause(void **) {
        refused("{'network_policy': {}}", FAULT_SHAPE, "network_policy.egress", "egress is required");
        refused("{'template': 'a', 'resources': {'vcpu': 33}}", FAULT_INVALID, "resources.vcpu",
                "at most 32, not 33");
        refused("{'template': 'a', 'env': {'A': 1}}", FAULT_SHAPE, "env",
                "env[\"A\"] must be of type \"string\"");
        refused("{'template': 'a', 'name': 'a\\u0000'}", FAULT_INVALID, "name", "NUL");
        refused("{'template': 'a', 'env': {'A\\u0000': 'b'}}", FAULT_INVALID, "env", "NUL");
        refused("{'template': 'a', 'metadata': {'n': 99999999999999999999}}", FAULT_INVALID, "metadata",
                "too big");
        refused("{'template': 'a', 'x': [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", FAULT_INVALID, "x", "nested");
        refused("{'template': 'a', 'network_policy': {'egress': {'default_action': 'deny', 'ports': 1}}}",
                FAULT_SHAPE, "network_policy.egress.ports", "not a known field");
        refused("[]", FAULT_SHAPE, "", "the body must be of type \"object\"");
}

static void test_nulls_and_unknown_fields_are_dropped(void **) {
        auto_free char *text =
                requote("{'template': 'a', 'name': null, 'later': '[[[', 'resources': {'gpu': 1}}");
        auto_json json_t *value = NULL, *expected = parse("{'template': 'a', 'resources': {}}");

        assert_int_equal(schema_parse("CreateSandbox", text, strlen(text), &value, &(Fault) {}), 0);
        assert_true(json_equal(value, expected));
}

static void test_a_cursor_fits_its_own_list_only(void **) {
        static const char *const positions[] = { "1", "12", "123", "~~~???" };
        char position[CURSOR_POSITION_SIZE];

        for (size_t i = 0; i < ELEMENTSOF(positions); i++) {
                auto_json json_t *cursor = cursor_encode("one", positions[i]);
                char *text = FORMAT("%s", json_string_value(cursor));

                assert_true(text_is_made_of(text, LETTERS DIGITS "._-", 1, 4096));
                assert_int_equal(cursor_decode("one", text, position), 0);
                assert_string_equal(position, positions[i]);
                assert_int_equal(cursor_decode("other", text, position), -EINVAL);
                text[4] ^= 1;
                assert_int_equal(cursor_decode("one", text, position), -EINVAL);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_a_refusal_names_the_field_and_the_cause),
                cmocka_unit_test(test_nulls_and_unknown_fields_are_dropped),
                cmocka_unit_test(test_a_cursor_fits_its_own_list_only),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
