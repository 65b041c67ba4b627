/* test-refusals.c: requests that are refused for their text alone, before the database is asked: each gets
 * its status, and an error that names the field or the cause. */
#include "api/native/cursor.h"
#include "api/native/template/recipe.h"
#include "api/router/schema.h"
#include "lib/service/network/network_policy.h"
#include "tests/unit/unit.h"

typedef struct Refusal {
        const char *body;
        unsigned status;
        const char *field, *words; /* Either may be NULL. */
} Refusal;

/* Takes each body through its schema and then through the check, as its route does. */
static void expect_refusals(const char *schema, int (*check)(json_t *body, Fault *fault),
                            const Refusal *cases, size_t count) {
        for (const Refusal *refusal = cases; refusal < cases + count; refusal++) {
                auto_free char *text = requote(refusal->body);
                auto_json json_t *body = NULL;
                Fault fault = {};

                int r = schema_parse(schema, text, strlen(text), &body, &fault);
                if (r >= 0)
                        r = check(body, &fault);
                if (r != FAULTED || fault_status(&fault) != refusal->status ||
                    (refusal->field && !streq(fault_detail(&fault, "field"), refusal->field)) ||
                    (refusal->words && !strstr(fault.message, refusal->words)))
                        fail_msg("%s got %d, status %u: %s", text, r, fault_status(&fault), fault.message);
        }
}

#define POLICY(fields) "{'network_policy': {'egress': {'default_action': 'deny'}, " fields "}}"
#define RULES(rules) POLICY("'network_credential_rules': [" rules "]")
#define RULE(destination, binding, more)                                                                     \
        "{'rule_id': 'r', 'destination': {" destination "}, 'credential_header_bindings': [{" binding        \
        ", 'credential_reference_id': '01900000-0000-7000-8000-000000000001'}]" more "}"
#define HOST "'exact_host': 'api.test'"
#define HEADER "'header_name': 'Authorization'"
#define GOOD_RULE RULE(HOST, HEADER ", 'value_template': 'Bearer {secret}'", "")

static int check_policy(json_t *body, Fault *fault) {
        return network_policy_normalize(field(body, "network_policy"), fault);
}

static void test_credential_rules(void **) {
        static const Refusal cases[] = {
                { POLICY("'tls_interception': 'off', 'network_credential_rules': [" GOOD_RULE "]"), 400,
                  .words = "tls_interception" },
                { RULES(GOOD_RULE ", " GOOD_RULE), 400, .words = "rule_id" },
                { RULES(RULE("'exact_host': '*.api.test'", HEADER, "")), 400, .words = "exact_host" },
                { RULES(RULE(HOST ", 'path_prefix': '/a/../b'", HEADER, "")), 400, .words = "path_prefix" },
                { RULES(RULE(HOST, "'header_name': 'Host'", "")), 400, .words = "reserved" },
                { RULES(RULE(HOST, "'header_name': 'a\\r\\nb'", "")), 400, .words = "header_name" },
                { RULES(RULE(HOST, HEADER ", 'value_template': 'Bearer'", "")), 400, .words = "{secret}" },
                { RULES(RULE(HOST, HEADER ", 'value_template': '{secret}\\r\\nHost: x'", "")), 400,
                  .words = "value_template" },
                { RULES(RULE(HOST, HEADER, ", 'supported_http_methods': []")), 400,
                  .words = "supported_http_methods" },
        };
        auto_json json_t *good = parse(RULES(GOOD_RULE));

        assert_int_equal(check_policy(good, &(Fault) {}), 0);
        expect_refusals("CreateSandbox", check_policy, cases, ELEMENTSOF(cases));
}

static void test_egress_settings(void **) {
        static const Refusal cases[] = {
                { "{'proxy': {'url': 'socks5://proxy.test:1080'}}", 400, .field = "proxy.url" },
                { "{'proxy': {'url': 'http://a\\n:b@proxy.test:1'}}", 400, .field = "proxy.url" },
                { "{'trusted_cas': 'not a certificate'}", 400, .field = "trusted_cas" },
                { "{'private_ranges': [{'domain': 'lan.test'}]}", 400, .field = "private_ranges" },
                { "{'ceiling': {'egress': {'default_action': 'deny', 'allow': [{'domain': 'single'}]}}}", 400,
                  .field = "ceiling.egress.allow" },
                { "{'limits': {'max_connections': 0}}", 400, .field = "limits.max_connections" },
        };

        expect_refusals("NodeEgress", egress_settings_normalize, cases, ELEMENTSOF(cases));
}

static int check_hosts(json_t *body, Fault *fault) {
        return credential_hosts_normalize(field(body, "hosts"), fault);
}

static void test_hosts_of_a_credential(void **) {
        static const char *const hosts[] = {
                "https://c.test", "c.test:443", "*", "*c.test", "a.*.test", "localhost", "",
        };

        for (size_t i = 0; i < ELEMENTSOF(hosts); i++)
                expect_refusals("CreateCredential", check_hosts,
                                &(Refusal) { FORMAT("{'secret': 'a long secret', 'hosts': ['%s']}", hosts[i]),
                                             400, "hosts", "not a domain" },
                                1);
}

static int check_build(json_t *body, Fault *fault) {
        auto_json json_t *recipe = NULL, *resources = NULL;

        return recipe_from_request(body, &recipe, &resources, fault);
}

#define STEPS(steps) "{'recipe': {'origin': {'from_template': {'base': 'seed'}}, 'steps': [" steps "]}}"

static void test_builds(void **) {
        static const Refusal cases[] = {
                { "{}", 422, .words = "exactly one of" },
                { "{'recipe': {'origin': {}}, 'target': 'x'}", 400, .words = "for a Dockerfile" },
                { "{'recipe': {'origin': {}}}", 422, .words = "recipe.origin" },
                { STEPS("{'dance': {}}"), 422, .words = "recipe.steps[0].dance" },
                { STEPS("{'copy': {'dest': '/x'}}"), 400, .words = "inline_bytes_base64" },
        };

        expect_refusals("StartBuild", check_build, cases, ELEMENTSOF(cases));
}

static void test_cursors(void **) {
        char huge[4 + 4100 + 1] = "pc1_", position[CURSOR_POSITION_SIZE];
        const char *const cursors[] = { "x", "pc1_.", "pc1_AAAA.AAAA", huge };

        memset(huge + 4, 'A', 4100);
        for (size_t i = 0; i < ELEMENTSOF(cursors); i++)
                assert_int_equal(cursor_decode("/sandboxes", cursors[i], position), -EINVAL);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_credential_rules),
                cmocka_unit_test(test_egress_settings),
                cmocka_unit_test(test_hosts_of_a_credential),
                cmocka_unit_test(test_builds),
                cmocka_unit_test(test_cursors),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
