/* test-rule-text.c: the rules that spacectl takes after --allow and --deny. */
#include "spacectl/network/rule.h"
#include "tests/unit/unit.h"

static void test_rules_are_taken_apart(void **) {
        static const char *const cases[][2] = {
                { "pypi.org", "{'domain': 'pypi.org'}" },
                { "*.example.com:8443", "{'wildcard_domain': '*.example.com', 'port': 8443}" },
                { "192.0.2.0/24", "{'cidr': '192.0.2.0/24'}" },
                { "192.0.2.0/24:443", "{'cidr': '192.0.2.0/24', 'port': 443}" },
                { "2001:db8::/32", "{'cidr': '2001:db8::/32'}" },
                { "2001:db8::1", "{'ip': '2001:db8::1'}" },
                { "192.0.2.0/24/v1/**", "{'cidr': '192.0.2.0/24', 'path': '/v1/**'}" },
                { "192.0.2.1:80/24", "{'ip': '192.0.2.1', 'port': 80, 'path': '/24'}" },
                { "192.0.2.1/24h", "{'ip': '192.0.2.1', 'path': '/24h'}" },
                { "a.test/24/b:c", "{'domain': 'a.test', 'path': '/24/b:c'}" },
                { "GET a.test/v1/*", "{'domain': 'a.test', 'methods': ['GET'], 'path': '/v1/*'}" },
                { "get, Head a.test", "{'domain': 'a.test', 'methods': ['GET', 'HEAD']}" },
                { "* a.test:443/", "{'domain': 'a.test', 'port': 443, 'methods': ['*'], 'path': '/'}" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                auto_json json_t *rule = NULL, *expected = parse(cases[i][1]);

                if (rule_from_text(cases[i][0], &rule) || !json_equal(rule, expected))
                        fail_msg("%s", cases[i][0]);
        }
}

static void test_other_text_is_refused(void **) {
        static const char *const cases[] = {
                "",        "https://a.test", "a.test:0", "a.test:65536", "a.test b.test", "GET ",
                " a.test", "GET /v1",        "a.test/",  "GET all",      "all:443",       "a.test/\xff"
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                auto_json json_t *rule = NULL;

                if (!rule_from_text(cases[i], &rule))
                        fail_msg("%s", cases[i]);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_rules_are_taken_apart),
                cmocka_unit_test(test_other_text_is_refused),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
