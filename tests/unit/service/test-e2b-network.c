/* test-e2b-network.c: from E2B's network options to a policy, and what a gateway makes of that. */
#include "api/e2b/network/network.h"
#include "api/e2b/network/ranges.h"
#include "api/router/schema.h"
#include "lib/netpolicy/config.h"
#include "tests/unit/unit.h"

#define KEY_ID "01900000-0000-7000-8000-000000000001"
#define RANDOM_ID "01900000-0000-7000-8000-000000000002"
#define RULES(host, headers) "{'rules': {'" host "': [{'transform': {'headers': {" headers "}}}]}}"

static int translate(json_t *options, json_t **ret, Fault *fault) {
        auto_json json_t *secrets =
                parse("{'${e2b.secrets.key}': '" KEY_ID "', '${e2b.secrets.v2.abc}': '" RANDOM_ID "',"
                      " '" SEALED_PROXY_PASSWORD "': 'c2VhbGVk'}");

        int r = schema_check("E2bNetwork", options, "network", fault);
        return r < 0 ? r : e2b_network_to_policy(options, secrets, ret, fault);
}

static json_t *policy_of(json_t *options) {
        json_t *policy = NULL;

        assert_int_equal(translate(options, &policy, &(Fault) {}), 0);

        /* The native API gives it back, so it must be one by that API's schema. */
        auto_json json_t *copy = json_deep_copy(policy);
        assert_true(!copy || schema_check("NetworkPolicy", copy, "policy", &(Fault) {}) == 0);
        return policy;
}

static void expect_json(const json_t *value, const char *wanted) {
        auto_json json_t *parsed = parse(wanted);
        auto_free char *left = json_dumps(value, JSON_SORT_KEYS), *right = json_dumps(parsed, JSON_SORT_KEYS);

        assert_non_null(left);
        assert_string_equal(left, right);
}

static void expect_rest(const char *texts, const char *holes, const char *wanted) {
        auto_json json_t *left = parse(texts), *right = parse(holes), *rest = json_array(),
                         *cidrs = json_array();

        assert_int_equal(ranges_subtract(left, right, 100, rest), 0);
        for_each_item(item, rest)
                json_array_append(cidrs, field(item, "cidr"));
        assert_string_equal(JOIN(cidrs, " "), wanted);
}

static void test_ranges_at_their_edges(void **) {
        auto_json json_t *all = parse("['0.0.0.0/0']"), *last = parse("['255.255.255.255']"),
                         *rest = json_array();

        expect_rest("['192.0.2.77/24']", "['a.test', '2001:db8::/32']", "192.0.2.0/24");
        expect_rest("['192.0.2.0/30']", "['192.0.2.1']", "192.0.2.0/32 192.0.2.2/31");
        expect_rest("['192.0.2.9']", "['192.0.0.0/16']", "");
        expect_rest("['0.0.0.0/0']", "['128.0.0.0/2', '0.0.0.0/1', '1.0.0.0/8']", "192.0.0.0/2");
        expect_rest("['255.255.255.254/31']", "['255.255.255.254']", "255.255.255.255/32");
        expect_rest("['::ffff:192.0.2.0/127', '::/0']", "['::ffff:192.0.2.1']", "192.0.2.0/32");
        assert_int_equal(ranges_subtract(all, last, 32, rest), 0);
        json_array_clear(rest);
        assert_int_equal(ranges_subtract(all, last, 31, rest), -E2BIG);
}

/* Adds one of the 15 ranges within 192.0.2.0/29, and returns its addresses as bits. */
static unsigned add_small_range(json_t *list, unsigned number) {
        unsigned depth = 31 - (unsigned) __builtin_clz(number), size = 8U >> depth,
                 first = (number - (1U << depth)) * size;

        json_array_append_new(list, json_sprintf("192.0.2.%u/%u", first, 29 + depth));
        return ((1U << size) - 1) << first;
}

static void test_an_allow_beats_a_deny_for_every_address(void **) {
        for (unsigned i = 0; i < 15 * 15 * 15; i++) {
                auto_json json_t *options = json_pack("{s[] s[]}", "allowOut", "denyOut");
                auto_cleanup(rules_done) Rules rules = {};
                unsigned denied = add_small_range(field(options, "denyOut"), 1 + i % 15);

                denied &= ~add_small_range(field(options, "allowOut"), 1 + i / 15 % 15);
                denied &= ~add_small_range(field(options, "allowOut"), 1 + i / 15 / 15);

                json_t *policy = NULL;
                assert_int_equal(e2b_network_to_policy(options, NULL, &policy, &(Fault) {}), 0);

                auto_json json_t *config = json_pack("{so}", "policy", policy);
                assert_int_equal(rules_parse(config, &rules), 0);
                for (unsigned host = 0; host <= 8; host++)
                        assert_int_equal(rules_judge(&rules, &(Target) { .ip = 0xc0000200 + host }).allowed,
                                         !(denied >> host & 1));
        }
}

static void expect_egress(const char *given, const char *wanted) {
        auto_json json_t *options = parse(given), *policy = policy_of(options);

        if (wanted)
                expect_json(field(policy, "egress"), wanted);
        else
                assert_null(policy);
}

static void test_lists(void **) {
        expect_egress("{'allow_internet_access': true, 'allowOut': ['192.0.2.1'], 'rules': {}}", NULL);
        expect_egress("{'allow_internet_access': false, 'dnsServers': ['192.0.2.53']}",
                      "{'default_action': 'deny', 'allow': [], 'deny': []}");
        expect_egress(
                "{'allowOut': ['*.A.test'], 'denyOut': ['0.0.0.0/0'], 'dnsServers': ['192.0.2.53']}",
                "{'default_action': 'deny', 'allow': [{'wildcard_domain': '*.a.test'}, {'ip': '192.0.2.53'}], 'deny': []}");
        expect_egress("{'allowOut': ['0.0.0.0/0'], 'denyOut': ['0.0.0.0/0']}",
                      "{'default_action': 'allow', 'allow': [], 'deny': []}");
}

static void test_values_are_filled_in_and_masked(void **) {
        auto_json json_t *options = parse(
                RULES("*.COM", "'X-Two': ' a ${e2b.secrets.KEY}${e2b.secrets.key} $b} ', 'X-Short': 'short',"
                               "'Authorization': 'Bearer a-literal', 'Accept': 'application/json',"
                               "'X-Random': '${e2b.secrets.v2.abc}'"));
        auto_json json_t *json =
                json_merge(json_pack("{so}", "policy", policy_of(options)),
                           parse("{'credentials': {'" KEY_ID "': {'secret': 'the-secret'}}}"));
        auto_free char *stored = json_dumps(json, 0), *shown = json_dumps(options, 0);
        Config *config;

        assert_true(field_bool(field(json, "policy"), "uses_default_egress"));
        assert_true(stored && shown && !strstr(stored, "v2.abc") && !strstr(shown, "v2.abc") &&
                    strstr(shown, "*.com"));
        assert_int_equal(config_new(json, &config), 0);

        const Binding *headers = config->transforms[0].items;
        assert_string_equal(headers[0].value, "a the-secretthe-secret $b}");
        assert_true(!headers[0].only_if && headers[4].only_if && !headers[4].credentials[0].has_secret);

        char text[] = "the-secret short a-literal application/json";
        mask_text(&config->needles, text, strlen(text));
        assert_string_equal(text, "********** short ********* application/json");
        config_unref(config);
}

static void test_a_proxys_password_is_only_stored_sealed(void **) {
        auto_json json_t *options =
                parse("{'egressProxy': {'address': 'Proxy.test:1080', 'username': 'me', 'password': 'open',"
                      " 'tls': {'enabled': true}}}");
        auto_json json_t *of_request = json_incref(field(options, "egressProxy")),
                         *policy = policy_of(options);

        expect_json(field(policy, "socks_proxy"),
                    "{'host': 'proxy.test', 'port': 1080, 'username': 'me', 'sealed_password': 'c2VhbGVk',"
                    " 'tls': {'server_name': 'proxy.test'}}");
        expect_json(
                options,
                "{'egressProxy': {'address': 'Proxy.test:1080', 'username': 'me', 'tls': {'enabled': true}}}");
        assert_string_equal(field_text(of_request, "password"), "open");
}

static void test_refusals(void **) {
        static const char *const cases[][2] = {
                { "{'allowOut': ['a.test']}", "limits nothing" },
                { "{'denyOut': ['a.test']}", "no domains" },
                { "{'denyOut': ['192.0.2.0/33']}", "is not an address" },
                { "{'dnsServers': ['a.test']}", "not an IPv4 address" },
                { "{'rules': {'*': []}}", "is not a domain" },
                { "{'rules': {'a.*.test': []}}", "is not a domain" },
                { "{'rules': {'192.0.2.1': []}}", "is not a domain" },
                { "{'rules': {'a.test': [], 'A.test': []}}", "twice" },
                { RULES("a.test", "'Host': 'b.test'"), "cannot be set" },
                { RULES("a.test", "'a b': 'c'"), "must match" },
                { RULES("a.test", "'a': 'b\\r\\nc: d'"), "printable" },
                { RULES("a.test", "'a': '${e2b.secrets.other}'"), "no secret" },
                { RULES("a.test", "'a': '${e2b.secrets.key'"), "no secret" },
                { RULES("a.test", "'a': '${e2b.identity.tokens.aws}'"), "iam" },
                { RULES("a.test", "'a': '${e2b.secrets.v2.abc}', 'A': 'b'"), "twice" },
                { "{'egressProxy': {'address': 'a.test'}}", "with a port" },
                { "{'egressProxy': {'address': 'a.test:0'}}", "with a port" },
                { "{'egressProxy': {'address': '[::1]:1080'}}", "with a port" },
                { "{'egressProxy': {'address': '2130706433:1080'}}", "with a port" },
                { "{'egressProxy': {'address': 'a.test:1', 'password': 'p'}}", "needs a username" },
                { "{'egressProxy': {'address': 'a.test:1', 'tls': {'enabled': false, 'serverName': 'b'}}}",
                  "not enabled" },
                { "{'egressProxy': {'address': 'a.test:1', 'tls': {'enabled': true, 'caCert': 'x'}}}",
                  "PEM" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                auto_json json_t *options = parse(cases[i][0]), *policy = NULL;
                Fault fault = {};

                assert_int_equal(translate(options, &policy, &fault), FAULTED);
                if (!strstr(fault.message, cases[i][1]))
                        assert_string_equal(fault.message, cases[i][1]);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_ranges_at_their_edges),
                cmocka_unit_test(test_an_allow_beats_a_deny_for_every_address),
                cmocka_unit_test(test_lists),
                cmocka_unit_test(test_values_are_filled_in_and_masked),
                cmocka_unit_test(test_a_proxys_password_is_only_stored_sealed),
                cmocka_unit_test(test_refusals),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
