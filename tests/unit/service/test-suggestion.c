/* test-suggestion.c: policies that are suggested from network logs, and URLs that are checked against one.
 *
 * Each suggestion goes through the API's checks, as it would when it is set, and is then judged by a
 * gateway's rules. Names and paths come from small sets, so that records often repeat and have close
 * neighbours. */
#include "api/router/schema.h"
#include "lib/egress/gateway.h"
#include "lib/service/network/attempt.h"
#include "lib/service/network/network_policy.h"
#include "lib/service/network/suggestion.h"
#include "tests/unit/unit.h"

#define SEED 18
#define ROUNDS 200
#define ADDRESS "198.51.100.10"
#define PROFILES "{'docs': {'allow': [{'domain': 'docs.test', 'methods': ['GET']}]}}"

#define auto_rules auto_cleanup(rules_done)
#define ANY(array) ((array)[below(ELEMENTSOF(array))])

static const char *const hosts[] = { "a.test", "b.a.test", "ab.test" };
static const char *const methods[] = { "GET", "HEAD", "POST" };
static const char *const paths[] = { "/", "/a", "/a/", "/a/b", "/a-b", "/A", "/a%2Fb", "/a/b;c", "/%2A" };
static const int ports[] = { 443, 8443 };

static unsigned seed;

static unsigned below(size_t count) {
        return (unsigned) rand_r(&seed) % (unsigned) count;
}

/* Without a method, it is the record of a connection. */
static json_t *record_of(bool is_allowed, const char *host, int port, const char *method, const char *path) {
        return json_pack("{ss ss ss ss ss si ss* ss*}", "kind", "https", "decision",
                         is_allowed ? "allowed" : "denied", "rule",
                         is_allowed ? "default allow" : "default deny", "host", host, "address", ADDRESS,
                         "port", port, "method", method, "path", path);
}

/* Returns the suggestion, and gives the rules of its policy under the config's ceilings. */
static json_t *suggest_from(const char *config_text, json_t *chosen, const json_t *log, Rules *rules) {
        auto_json json_t *config = parse(config_text), *profiles = parse(PROFILES), *policy = NULL;
        auto_suggestion Suggestion *suggestion = NULL;
        json_t *result = NULL;
        Fault fault = {};

        assert_int_equal(suggestion_new(config, profiles, chosen, &suggestion), 0);
        for_each_item(record, log)
                assert_int_equal(suggestion_add(suggestion, record), 0);
        assert_int_equal(suggestion_finish(suggestion, &result), 0);

        auto_free char *text = json_dumps(field(result, "policy"), JSON_COMPACT);
        if (schema_parse("NetworkPolicy", text, strlen(text), &policy, &fault) < 0 ||
            network_policy_normalize(policy, &fault) < 0)
                fail_msg("%s", fault.message);

        json_object_set(config, "policy", policy);
        json_object_set(config, "profiles", profiles);
        assert_int_equal(rules_parse(config, rules), 0);
        return result;
}

static bool allows(const Rules *rules, const char *host, int port, const char *method, const char *path,
                   bool has_body) {
        Target target = { .port = (uint16_t) port, .lacks_address = true };

        text_set(target.name, "%s", host);
        Verdict verdict = rules_judge(rules, &target);
        if (verdict.allowed && verdict.judges_requests && method)
                verdict = rules_judge_request(
                        rules, &target, &(Request) { .method = method, .path = path, .has_body = has_body });
        return verdict.allowed && rules_judge_lookup(rules, host).allowed;
}

static bool allows_record(const Rules *rules, const json_t *record) {
        return allows(rules, field_text(record, "host"), (int) field_int(record, "port"),
                      field_text(record, "method"), field_text_or(record, "path", "/any"),
                      field_is(record, "reason", REASON_AS_POST));
}

static size_t count_notes(const json_t *result, const char *kind) {
        size_t count = 0;

        for_each_item(note, field(result, "notes"))
                count += field_is(note, "kind", kind);
        return count;
}

static void assert_same(const json_t *value, const char *expected) {
        auto_json json_t *wanted = parse(expected);

        if (!json_equal(value, wanted))
                fail_msg("%s", json_dumps(value, 0));
}

/* What the manual promises for a log of short paths: a request passes if the log has it, or has its port with
 * unseen requests. A port with no request at all gets "GET /". */
static bool log_shows(const json_t *log, const char *host, int port, const char *method, const char *path) {
        bool has_connection = false, has_request = false;

        for_each_item(record, log) {
                if (!field_is(record, "host", host) || field_int(record, "port") != port)
                        continue;
                if (field(record, "method")
                            ? field_is(record, "method", method) && field_is(record, "path", path)
                            : field_is(record, "decision", "allowed") && !field(record, "reason"))
                        return true;

                has_connection = true;
                has_request |= field(record, "method") != NULL;
        }
        return has_connection && !has_request && streq(method, "GET") && streq(path, "/");
}

static json_t *random_record(void) {
        bool is_request = below(5) > 0;
        json_t *record = record_of(below(2), ANY(hosts), ANY(ports), is_request ? ANY(methods) : NULL,
                                   is_request ? ANY(paths) : NULL);

        if (!is_request && below(2))
                json_object_set_new(record, "reason", json_string(REASON_JUDGED));
        return record;
}

static void test_allows_the_log_and_not_its_neighbours(void **) {
        seed = SEED;
        for (int round = 0; round < ROUNDS; round++) {
                auto_json json_t *log = json_array();
                auto_rules Rules rules = {};

                for (unsigned count = below(24); count > 0; count--)
                        json_array_append_new(log, random_record());
                auto_json json_t *result = suggest_from("{}", NULL, log, &rules);

                assert_int_equal(count_notes(result, "left_out"), 0);
                for_each_item(record, log)
                        assert_true(allows_record(&rules, record));
                for (int i = 0; i < 100; i++) {
                        const char *host = below(8) ? ANY(hosts) : FORMAT("x.%s", ANY(hosts)),
                                   *method = ANY(methods);
                        const char *path = below(4) ? ANY(paths) : FORMAT("%s/x", ANY(paths));
                        int port = below(8) ? ANY(ports) : 80;

                        assert_int_equal(allows(&rules, host, port, method, path, false),
                                         log_shows(log, host, port, method, path));
                }
        }
}

static void test_no_text_of_a_guest_becomes_a_wildcard(void **) {
        char long_path[LOGGED_PATH_MAX + 1] = "/v1/";
        auto_json json_t *log = json_array();
        auto_rules Rules rules = {};

        memset(long_path + 4, 'a', LOGGED_PATH_MAX - 4);
        const char *const odd_paths[] = { "/*", "/**", "/v1/*/x", "*", "/v1/../x",
                                          "//", "/%",  "/a b",    "x", long_path };
        const char *const odd_hosts[] = { "*.a.test", "*", "test", "a_b.test", "0.0.0.0/0", "198.51.100.1" };

        for (size_t i = 0; i < ELEMENTSOF(odd_paths); i++)
                json_array_append_new(log, record_of(false, "a.test", 443, "GET", odd_paths[i]));
        for (size_t i = 0; i < ELEMENTSOF(odd_hosts); i++)
                json_array_append_new(log, record_of(true, odd_hosts[i], 443, NULL, NULL));
        json_array_append_new(log, record_of(true, "b.test", 443, "GET", "/**"));
        json_array_append_new(log, record_of(false, "a.test", 443, "*", "/"));
        json_array_append_new(log, record_of(false, "a.test", 443, "GET,POST", "/"));
        json_array_append_new(log, record_of(false, "a.test", 443, "GET", NULL));
        json_array_append_new(log, record_of(true, "a.test", 0, NULL, NULL));

        auto_json json_t *result = suggest_from("{}", NULL, log, &rules);
        assert_same(field(result, "policy"), "{'egress': {'default_action': 'deny', 'allow': []}}");
        assert_int_equal(count_notes(result, "left_out"), json_array_size(log));
}

/* Half of the rounds have more allowed requests than a policy has room for, and all have more refused ones.
 */
static void test_long_logs_fit_and_only_allowed_requests_widen(void **) {
        seed = SEED;
        for (int round = 0; round < 8; round++) {
                auto_json json_t *log = json_array();
                auto_rules Rules rules = {};

                for (unsigned count = round % 2 ? 300 + below(1500) : below(200); count > 0; count--)
                        json_array_append_new(log, record_of(true, ANY(hosts), 443, methods[below(2)],
                                                             FORMAT("/files%s/%u/%u", below(2) ? "" : "-2",
                                                                    below(1U << round), below(1000))));
                for (int i = 0; i < 600; i++)
                        json_array_append_new(
                                log, record_of(false, ANY(hosts), 443, ANY(methods), FORMAT("/admin/%d", i)));
                auto_json json_t *result = suggest_from("{}", NULL, log, &rules);

                for_each_item(record, log)
                        assert_true(field_is(record, "decision", "denied") || allows_record(&rules, record));
                for (size_t i = 0; i < ELEMENTSOF(hosts); i++) {
                        assert_false(allows(&rules, hosts[i], 443, "GET", "/admin/x", false));
                        assert_false(allows(&rules, hosts[i], 443, "POST", "/files/0/0", false));
                }
                assert_int_equal(count_notes(result, "wider") > 0, round % 2);
                assert_true(count_notes(result, "left_out") > 0 && field_bool(result, "has_more_notes"));
        }
}

static void test_allowed_requests_that_the_log_has_in_part(void **) {
        char long_path[LOGGED_PATH_MAX + 1] = "/blobs/";
        auto_rules Rules rules = {};

        memset(long_path + 7, 'a', LOGGED_PATH_MAX - 7);
        auto_json json_t *log = json_pack("[oooo]", record_of(true, "a.test", 443, "GET", long_path),
                                          record_of(true, "a.test", 443, "GET", "/blobs/short"),
                                          record_of(true, "b.test", 443, "GET", NULL),
                                          record_of(true, "c.test", 443, "GET", "/debian//pool"));
        auto_json json_t *result = suggest_from("{}", NULL, log, &rules);

        assert_same(field(field(field(result, "policy"), "egress"), "allow"),
                    "[{'domain': 'a.test', 'port': 443, 'methods': ['GET'], 'path': '/blobs/**'},"
                    " {'domain': 'b.test', 'port': 443, 'methods': ['GET'], 'path': '/**'},"
                    " {'domain': 'c.test', 'port': 443, 'methods': ['GET'], 'path': '/**'}]");
        assert_int_equal(count_notes(result, "wider"), 3);
        for_each_item(record, log)
                assert_true(allows_record(&rules, record));
}

static void test_each_kind_of_traffic(void **) {
        auto_json json_t *log =
                parse("[{'kind': 'dns', 'decision': 'denied', 'rule': 'default deny', 'host': 'asked.test'},"
                      " {'kind': 'dns', 'decision': 'allowed', 'host': 'git.test'},"
                      " {'kind': 'tcp', 'decision': 'allowed', 'host': 'git.test', 'address': '" ADDRESS
                      "', 'port': 22},"
                      " {'kind': 'tls', 'decision': 'allowed', 'host': 'pinned.test', 'address': '" ADDRESS
                      "', 'port': 443},"
                      " {'kind': 'tcp', 'decision': 'allowed', 'host': 'web.test', 'address': '" ADDRESS
                      "', 'port': 443},"
                      " {'kind': 'udp', 'decision': 'allowed', 'address': '" ADDRESS "', 'port': 123},"
                      " {'kind': 'udp', 'decision': 'allowed', 'address': '" ADDRESS "', 'port': 443},"
                      " {'kind': 'https', 'decision': 'allowed', 'host': 'chat.test', 'address': '" ADDRESS
                      "', 'port': 443,"
                      "  'method': 'GET', 'path': '/socket', 'reason': '" REASON_AS_POST "'}]");
        auto_rules Rules rules = {};
        auto_json json_t *result =
                suggest_from("{'policy': {'tls_interception_exemptions': [{'domain': 'pinned.test'}],"
                             " 'limits': {'max_connections': 5}}}",
                             NULL, log, &rules);

        assert_same(
                field(result, "policy"),
                "{'egress': {'default_action': 'deny', 'allow': [{'ip': '" ADDRESS "', 'port': 123},"
                "  {'domain': 'chat.test', 'port': 443, 'methods': ['GET', 'POST'], 'path': '/socket'},"
                "  {'domain': 'git.test', 'port': 22}, {'domain': 'pinned.test', 'port': 443},"
                "  {'domain': 'web.test', 'port': 443},"
                "  {'domain': 'asked.test', 'port': 443, 'methods': ['GET'], 'path': '/'}]},"
                " 'tls_interception_exemptions': [{'domain': 'git.test', 'port': 22}, {'domain': 'pinned.test', 'port': 443}],"
                " 'limits': {'max_connections': 5}}");
        assert_int_equal(count_notes(result, "opens"), 1);
}

static void test_says_what_no_policy_could_allow(void **) {
        auto_json json_t *log = parse(
                "[{'kind': 'http', 'decision': 'denied', 'rule': 'default deny', 'address': '10.0.0.5', 'port': 80},"
                " {'kind': 'tcp', 'decision': 'denied', 'rule': 'no tunnels', 'address': '" ADDRESS
                "', 'port': 80},"
                " {'kind': 'dns', 'decision': 'denied', 'rule': 'default deny', 'host': 'outside.test'},"
                " {'kind': 'dns', 'decision': 'denied', 'rule': 'various'}]");
        auto_rules Rules rules = {};

        json_array_append_new(log, record_of(false, "a.test", 443, "PUT", "/x"));
        auto_json json_t *result =
                suggest_from("{'node': {'ceiling': {'egress': {'allow': [{'cidr': '0.0.0.0/0', 'port': 80},"
                             " {'domain': 'a.test', 'methods': ['GET']}]}}}}",
                             NULL, log, &rules);
        const char *const reasons[] = { "private range 10.0.0.0/8", "no tunnels",
                                        "node's ceiling: default deny", "no name or address",
                                        "node's ceiling: default deny" };

        assert_int_equal(json_array_size(field(field(field(result, "policy"), "egress"), "allow")), 0);
        assert_int_equal(count_notes(result, "left_out"), ELEMENTSOF(reasons));
        for (size_t i = 0; i < ELEMENTSOF(reasons); i++)
                assert_non_null(
                        strstr(field_text(json_array_get(field(result, "notes"), i), "reason"), reasons[i]));
}

static void test_profiles_are_offered_where_they_cover_a_host(void **) {
        auto_json json_t *log = json_pack("[o]", record_of(false, "docs.test", 443, "GET", "/a")),
                         *chosen = parse("['docs']");
        auto_rules Rules rules = {}, with_upload = {}, with_profile = {};

        auto_json json_t *offered = suggest_from("{}", NULL, log, &rules);
        assert_same(field(offered, "profiles"), "[{'name': 'docs', 'hosts': ['docs.test']}]");

        json_array_insert_new(log, 0, record_of(false, "docs.test", 443, "POST", "/search"));
        auto_json json_t *not_offered = suggest_from("{}", NULL, log, &with_upload);
        assert_same(field(not_offered, "profiles"), "[]");

        auto_json json_t *included = suggest_from("{}", chosen, log, &with_profile);
        assert_same(
                field(included, "policy"),
                "{'profiles': ['docs'], 'egress': {'default_action': 'deny',"
                " 'allow': [{'domain': 'docs.test', 'port': 443, 'methods': ['POST'], 'path': '/search'}]}}");
}

static void test_urls_are_judged_in_stages(void **) {
        static const struct {
                const char *url, *stage, *rule;
                bool is_allowed;
        } cases[] = {
                { "HTTPS://A.test./v1/x?y=/../", "request", "allow GET a.test:443 /v1/**", true },
                { "https://a.test?/v1", "request", "default deny", false },
                { "https://a.test/v1/../admin", "request", "default deny", false },
                { "wss://a.test/v1", "request", "default deny", false },
                { "http://a.test/v1", "connection", "default deny", false },
                { "https://b.test:8443", "connection", "allow b.test", true },
                { "tcp://b.test:22", "connection", "allow b.test, only for HTTP and HTTPS", false },
                { "tcp://" ADDRESS ":22", "connection", "allow " ADDRESS, true },
                { "http://10.0.0.5", "connection", "private range 10.0.0.0/8", false },
                { "https://c.test", "lookup", "default deny", false },
                { "https://intranet", "lookup", "well-formed DNS", false },
        };
        static const char *const bad[] = {
                "a.test",           "ftp://a.test",   "https://",          "https://me@a.test",
                "https://a.test:0", "https://[::1]/", "https://a.test/#x", "tcp://a.test",
                "tcp://a.test:22/x"
        };
        auto_json json_t *config =
                parse("{'policy': {'egress': {'allow': [{'domain': 'b.test'}, {'ip': '" ADDRESS "'},"
                      " {'domain': 'a.test', 'port': 443, 'methods': ['GET'], 'path': '/v1/**'}]}}}");
        auto_rules Rules rules = {};
        Attempt attempt;

        assert_int_equal(rules_parse(config, &rules), 0);
        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                assert_int_equal(attempt_from_url(cases[i].url, &attempt, &(Fault) {}), 0);

                Ruling ruling = attempt_judge(&rules, &attempt);
                assert_string_equal(ruling.verdict.rule, cases[i].rule);
                assert_string_equal(ruling.stage, cases[i].stage);
                assert_int_equal(ruling.verdict.allowed, cases[i].is_allowed);
                assert_int_equal(attempt_depends_on_address(&rules, &attempt),
                                 attempt.target.name[0] != '\0');
        }
        for (size_t i = 0; i < ELEMENTSOF(bad); i++)
                assert_int_equal(attempt_from_url(bad[i], &attempt, &(Fault) {}), FAULTED);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_allows_the_log_and_not_its_neighbours),
                cmocka_unit_test(test_no_text_of_a_guest_becomes_a_wildcard),
                cmocka_unit_test(test_long_logs_fit_and_only_allowed_requests_widen),
                cmocka_unit_test(test_allowed_requests_that_the_log_has_in_part),
                cmocka_unit_test(test_each_kind_of_traffic),
                cmocka_unit_test(test_says_what_no_policy_could_allow),
                cmocka_unit_test(test_profiles_are_offered_where_they_cover_a_host),
                cmocka_unit_test(test_urls_are_judged_in_stages),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
