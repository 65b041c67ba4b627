/* test-request-rules.c: rules by method and path, from the API's checks to a gateway's verdicts, and how a
 * policy compares with a ceiling. */
#include <fnmatch.h>

#include "api/router/schema.h"
#include "lib/netpolicy/ceiling.h"
#include "lib/netpolicy/rules.h"
#include "lib/service/network/network_policy.h"
#include "tests/unit/unit.h"

#define ROUNDS 3000
#define REQUESTS_PER_ROUND 40
#define ADDRESS 0xc6336401 /* 198.51.100.1 */

#define ONLY(rules) "{'egress': {'default_action': 'deny', 'allow': [" rules "]}}"
#define ALL_BUT(rules) "{'egress': {'default_action': 'allow', 'deny': [" rules "]}}"
#define PROFILES "{'read': {'allow': [{'domain': 'a.test', 'methods': ['GET', 'HEAD']}]}}"

static bool is_allowed_by(const char *pattern, const char *text) {
        PathPattern parsed = path_pattern(pattern);
        RequestPath path = path_examine(text);

        assert_null(path_pattern_complaint(pattern, false));
        return path_surely_matches(&parsed, &path);
}

static bool is_denied_by(const char *pattern, const char *text) {
        PathPattern parsed = path_pattern(pattern);
        RequestPath path = path_examine(text);

        return path_may_match(&parsed, &path);
}

static void expect_paths(bool (*matches)(const char *, const char *), const char *pattern, bool expected,
                         const char *const *paths) {
        for (; *paths; paths++)
                if (matches(pattern, *paths) != expected)
                        fail_msg("%s %s %s", pattern, expected ? "misses" : "matches", *paths);
}

#define EXPECT_PATHS(matches, pattern, expected, ...)                                                        \
        expect_paths((matches), (pattern), (expected), (const char *const[]) { __VA_ARGS__, NULL })

static void test_odd_spellings_do_not_widen_an_allow_rule(void **) {
        EXPECT_PATHS(is_allowed_by, "/v1/**", true, "/v1", "/v1/", "/v1/a/b?x=/../", "/v1/.well-known",
                     "/v1/@acme%2fpkg", "/v1/a%20b", "/v1/100%25", "/v1/caf\xc3\xa9", "/v1/a;b", "/v1/%21a");
        EXPECT_PATHS(is_allowed_by, "/v1/**", false, "/", "*", "/v10", "/V1", "/%761", "/v1%2fa", "//v1",
                     "/v1;x/a", "/v1/..", "/v1/./a", "/v1//a", "/v1/%2e%2E/a", "/v1/..%2fa",
                     "/v1/a%2f..%2f..", "/v1/..;x/a", "/v1/..%3f", "/v1/..%20/a", "/v1/%252e%252e/a",
                     "/v1/%25%32%65", "/v1/..\\a", "/v1/..%5ca", "/v1/%c0%ae%c0%ae/a", "/v1/%u002e",
                     "/v1/%25u002e", "/v1/a%00", "/v1/a%0a", "/v1/a#b", "/v1/%2");

        EXPECT_PATHS(is_allowed_by, "/*/*/pack", true, "/a/b.git/pack", "/a/b%20c/pack?x");
        EXPECT_PATHS(is_allowed_by, "/*/*/pack", false, "/a/pack", "/a/b/pack/", "/a/b/pack/x", "/a/b/c/pack",
                     "/a/b%2fc/pack", "/a/b%3f/pack", "/a/b;/pack", "/a/../pack");

        EXPECT_PATHS(is_allowed_by, "/@a%2fb/caf\xc3\xa9", true, "/@a%2Fb/caf%C3%A9");
        EXPECT_PATHS(is_allowed_by, "/@a%2fb", false, "/@a/b");
        EXPECT_PATHS(is_allowed_by, "/", false, "/a");
        EXPECT_PATHS(is_allowed_by, "/**", true, "/", "*", "/a//../b");
}

static void test_a_deny_rule_catches_odd_spellings(void **) {
        EXPECT_PATHS(is_denied_by, "/a/admin", true, "/a/admin", "/a/admin/", "/A/Admin?x", "/a/%61dmin",
                     "/a%2fadmin", "/a/%2561dmin", "//a/admin", "/a/x/../admin", "/a/./admin", "/a\\admin",
                     "/a;x/admin;y", "/a./admin.", "/a/admin%20", "/a/admin%3f/x", "/a/admin%00",
                     "/a/admin#x");
        EXPECT_PATHS(is_denied_by, "/a/admin", false, "/", "/a", "/a/admins", "/a/admin/x", "/a/admin.txt",
                     "/b/admin", "/@acme%2fpkg", "/a/caf%C3%A9", "/a?/admin");
        EXPECT_PATHS(is_denied_by, "/repos/*/hooks/**", true, "/repos/a/hooks/1", "/repos/a%2fb/hooks",
                     "/repos/a%2fhooks");
        EXPECT_PATHS(is_denied_by, "/@a%2fb/**", true, "/@a/b", "/%40a%2Fb/c");
}

static bool is_under(const char *prefix, const char *path) {
        return path_is_under(path, prefix);
}

static void test_a_credential_goes_to_no_path_with_an_escape(void **) {
        static const char *const prefixes[] = { "/v1", "/v1/" };

        for (size_t i = 0; i < ELEMENTSOF(prefixes); i++) {
                EXPECT_PATHS(is_under, prefixes[i], true, "/v1", "/v1/", "/v1/a", "/v1?x=/../", "/v1?%41",
                             "/v1/.well-known", "/v1/...", "/v1/a;b");
                EXPECT_PATHS(is_under, prefixes[i], false, "/", "/v10", "/V1", "/v1/..", "/v1/./a",
                             "/v1/..;x/a", "/v1//a", "/v1/%2e", "/v1/%41", "/v1/a\\b", "/v1/a#b", "*");
        }
        EXPECT_PATHS(is_under, "/", true, "/v1/..", "/v1/%2e", "*");
        EXPECT_PATHS(is_under, "/*", false, "/a");
}

/* Consumes the policy, and returns it as the API stores it. */
static json_t *store(json_t *policy) {
        Fault fault = {};

        if (schema_check("NetworkPolicy", policy, "network_policy", &fault) < 0 ||
            network_policy_normalize(policy, &fault) < 0)
                fail_msg("%s", fault.message);
        return policy;
}

static void test_a_bad_rule_is_refused_with_its_cause(void **) {
        static const char *const cases[][2] = {
                { "'path': 'v1'", "does not start with /" },
                { "'path': '/a?b'", "query" },
                { "'path': '/a/../b'", ".. as a segment" },
                { "'path': '/a*'", "within a segment" },
                { "'path': '/**/a'", "before its end" },
                { "'path_prefix': '/a/*'", "give a pattern as path" },
                { "'path': '/a', 'path_prefix': '/a'", "both" },
                { "'ip': '192.0.2.1', 'methods': ['GET']", "exactly one of" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                auto_json json_t *policy = parse(FORMAT(ALL_BUT("{'domain': 'a.test', %s}"), cases[i][0]));
                Fault fault = {};

                assert_int_equal(network_policy_normalize(policy, &fault), FAULTED);
                assert_non_null(startswith(fault.message, "network_policy.egress.deny[0] "));
                assert_non_null(strstr(fault.message, cases[i][1]));
        }
}

static Target target_named(const char *name, uint16_t port) {
        Target target = { .ip = ADDRESS, .port = port };

        text_set(target.name, "%s", name);
        return target;
}

/* Judges as a gateway does. Without a request, the verdict is the connection's. */
static Verdict judge_config(const json_t *config, const Target *target, const Request *request) {
        auto_cleanup(rules_done) Rules rules = {};

        assert_int_equal(rules_parse(config, &rules), 0);
        Verdict verdict = rules_judge(&rules, target);
        return request && verdict.allowed && verdict.judges_requests
                       ? rules_judge_request(&rules, target, request)
                       : verdict;
}

static Verdict judge(const char *policy, const char *ceiling, const char *name, uint16_t port,
                     const Request *request) {
        auto_json json_t *config =
                json_pack("{so so}", "policy", store(parse(policy)), "profiles", parse(PROFILES));
        Target target = target_named(name, port);

        if (ceiling)
                json_object_set_new(
                        config, "ceilings",
                        json_pack("[{ss so}]", "label", "key's ceiling", "policy", store(parse(ceiling))));
        return judge_config(config, &target, request);
}

static void expect(const char *policy, const char *ceiling, const char *method, const char *path,
                   bool has_body, bool allowed, const char *rule) {
        Verdict verdict = judge(policy, ceiling, "a.test", 443, &(Request) { method, path, has_body, true });

        assert_string_equal(verdict.rule, rule);
        assert_int_equal(verdict.allowed, allowed);
}

static void test_a_get_with_a_body_counts_as_a_post_too(void **) {
        const char *apart =
                ONLY("{'domain': 'a.test', 'methods': ['GET']}, {'domain': 'a.test', 'methods': ['POST']}");
        const char *no_post =
                ALL_BUT("{'domain': 'a.test', 'port': 443, 'methods': ['POST'], 'path_prefix': '/a'}");

        expect(apart, NULL, "GET", "/", false, true, "allow GET a.test");
        expect(apart, NULL, "GET", "/", true, false, "default deny");
        expect(apart, NULL, "get", "/", false, false, "default deny");
        expect(ONLY("{'domain': 'a.test', 'methods': ['GET', 'POST']}"), NULL, "GET", "/", true, true,
               "allow GET,POST a.test");
        expect(no_post, NULL, "GET", "/a", false, true, "default allow");
        expect(no_post, NULL, "HEAD", "/a", true, false, "deny POST a.test:443 /a/**");
        expect(no_post, NULL, "post", "/a/b", false, false, "deny POST a.test:443 /a/**");
}

static void test_no_setting_hides_requests_from_their_rules(void **) {
        static const char *const rules[] = {
                "'default_action': 'deny', 'allow': [{'domain': 'a.test', 'methods': ['GET']}]",
                "'default_action': 'deny', 'allow': [{'ip': '198.51.100.1', 'path': '/a'}]",
                "'default_action': 'allow', 'deny': [{'domain': 'a.test', 'path': '/a'}]",
                "'default_action': 'allow', 'deny': [{'cidr': '198.51.100.0/24', 'methods': ['PUT']}]",
        };

        for (size_t i = 0; i < ELEMENTSOF(rules); i++) {
                const char *policy =
                        FORMAT("{'egress': {%s}, 'tls_interception': 'off', 'tls_interception_exemptions':"
                               " [{'domain': 'a.test'}, {'ip': '198.51.100.1'}]}",
                               rules[i]);
                Verdict own = judge(policy, NULL, "a.test", 8443, NULL),
                        under = judge(ALL_BUT(""), policy, "a.test", 8443, NULL);

                assert_true(own.allowed && own.judges_requests && own.needs_http && own.terminates);
                assert_true(under.allowed && under.judges_requests && under.needs_http && under.terminates);
        }
}

static void test_a_deny_rule_for_a_name_guards_the_ports_of_the_web(void **) {
        const char *policy =
                "{'egress': {'default_action': 'allow', 'deny': [{'domain': 'a.test', 'path': '/a'}]},"
                " 'tls_interception': 'off'}";
        Verdict other = judge(policy, NULL, "b.test", 443, NULL), ssh = judge(policy, NULL, "", 22, NULL);

        assert_false(judge(policy, NULL, "", 443, NULL).allowed);
        assert_false(judge(policy, NULL, "", 80, NULL).allowed);
        assert_true(other.allowed && other.by_name && other.terminates && !other.judges_requests);
        assert_true(ssh.allowed && !ssh.needs_http);
}

static void test_a_names_rule_does_not_hold_at_another_rules_address(void **) {
        assert_true(
                judge(ONLY("{'ip': '198.51.100.1', 'methods': ['GET']}, {'domain': 'a.test', 'methods': ['PUT']}"),
                      NULL, "a.test", 80, NULL)
                        .by_name);
}

#define CREDENTIAL_RULE                                                                                      \
        "'network_credential_rules': [{'rule_id': 'push', 'destination': {'exact_host': 'a.test', "          \
        "'path_prefix': '/mine'}, 'credential_header_bindings': [{'header_name': 'authorization', "          \
        "'credential_reference_id': '01900000-0000-7000-8000-000000000000'}]}]"

static void test_a_credential_rule_widens_a_profile_and_nothing_else(void **) {
        const char *profile = "{'egress': {'default_action': 'deny'}, 'profiles': ['read']}";
        const char *policy =
                "{'egress': {'default_action': 'deny', 'deny': [{'domain': 'a.test', 'methods': ['DELETE']}]},"
                " 'profiles': ['read'], " CREDENTIAL_RULE "}";
        const char *own =
                "{'egress': {'default_action': 'deny', 'allow': [{'domain': 'a.test', 'methods': ['GET']}]}, " CREDENTIAL_RULE
                "}";

        expect(policy, NULL, "GET", "/theirs", false, true, "profile read: allow GET,HEAD a.test");
        expect(policy, NULL, "PUT", "/mine/a", true, true, "credential rule push");
        expect(policy, NULL, "PUT", "/theirs", true, false, "default deny");
        expect(policy, NULL, "PUT", "/mine/../theirs", true, false, "default deny");
        expect(policy, NULL, "DELETE", "/mine", false, false, "deny DELETE a.test");
        expect(policy, profile, "PUT", "/mine", true, false, "key's ceiling: default deny");
        expect(own, NULL, "PUT", "/mine", true, false, "default deny");
        assert_false(
                judge(policy, NULL, "a.test", 443, &(Request) { .method = "PUT", .path = "/mine" }).allowed);
}

static void expect_excess(const char *policy, const char *ceiling, const char *rule) {
        auto_json json_t *inner = store(parse(policy)), *outer = store(parse(ceiling)),
                         *profiles = parse(PROFILES);
        char found[RULE_TEXT_SIZE];

        assert_int_equal(policy_is_within(inner, outer, profiles, found), rule[0] == '\0');
        assert_string_equal(found, rule);
}

static void test_the_rule_that_exceeds_a_ceiling_is_named(void **) {
        const char *profile = "{'egress': {'default_action': 'deny'}, 'profiles': ['read']}";
        const char *apart = ONLY("{'domain': 'a.test', 'methods': ['GET']},"
                                 "{'domain': 'a.test', 'methods': ['PUT', 'POST'], 'path': '/*/b/**'}");

        expect_excess(profile, ONLY("{'wildcard_domain': '*.a.test'}"),
                      "profile read: allow GET,HEAD a.test");
        expect_excess(ONLY("{'domain': 'a.test'}"), profile, "allow a.test");
        expect_excess(ONLY("{'domain': 'a.test', 'methods': ['GET'], 'path': '/a'}"), profile, "");
        expect_excess(ALL_BUT(""), profile, "default allow");
        expect_excess(ONLY("{'domain': 'a.test'}"), ALL_BUT("{'domain': 'a.test'}"), "allow a.test");
        expect_excess(ONLY("{'domain': 'a.test'}"), ALL_BUT("{'domain': 'a.test', 'path': '/a'}"), "");
        expect_excess(ONLY("{'domain': 'a.test', 'methods': ['POST', 'PUT'], 'path_prefix': '/a/b'}"), apart,
                      "");
        expect_excess(ONLY("{'domain': 'a.test', 'methods': ['GET', 'POST'], 'path': '/a/b'}"), apart,
                      "allow GET,POST a.test /a/b");
}

static void test_a_host_is_covered_by_its_wildcards_and_its_networks(void **) {
        const char *ceiling = ONLY("{'wildcard_domain': '*.b.test'}, {'domain': 'c.test', 'port': 443},"
                                   "{'cidr': '198.51.100.0/25'}");

        expect_excess(ONLY("{'domain': 'x.a.b.test', 'port': 22}, {'wildcard_domain': '*.a.b.test'},"
                           "{'domain': 'c.test', 'port': 443}, {'ip': '198.51.100.127'},"
                           "{'cidr': '198.51.100.64/26', 'port': 22}"),
                      ceiling, "");
        expect_excess(ONLY("{'domain': 'b.test'}"), ceiling, "allow b.test");
        expect_excess(ONLY("{'domain': 'ab.test'}"), ceiling, "allow ab.test");
        expect_excess(ONLY("{'domain': 'c.test'}"), ceiling, "allow c.test");
        expect_excess(ONLY("{'domain': 'a.c.test', 'port': 443}"), ceiling, "allow a.c.test:443");
        expect_excess(ONLY("{'ip': '198.51.100.128'}"), ceiling, "allow 198.51.100.128");
        expect_excess(ONLY("{'cidr': '198.51.100.0/24'}"), ceiling, "allow 198.51.100.0/24");
        expect_excess(ONLY("{'domain': 'd.test'}"), ONLY("{'cidr': '0.0.0.0/0'}"), "");
}

/* Random policies. Their parts come from small sets, so that rules often overlap and often match. */

static unsigned seed = 18;

static unsigned below(size_t count) {
        return (unsigned) rand_r(&seed) % (unsigned) count;
}

#define ONE_OF(...)                                                                                          \
        ((const char *const[]) { __VA_ARGS__ })[below(ELEMENTSOF(((const char *const[]) { __VA_ARGS__ })))]

static json_t *random_rule(void) {
        json_t *rule = parse(ONE_OF("{'domain': 'a.b.test'}", "{'domain': 'b.test'}",
                                    "{'wildcard_domain': '*.b.test'}",
                                    "{'wildcard_domain': '*.b.test', 'port': 443}", "{'ip': '198.51.100.1'}",
                                    "{'cidr': '198.51.100.0/30'}"));

        if (below(2))
                json_object_set_new(
                        rule, "methods",
                        parse(ONE_OF("['GET']", "['POST']", "['GET', 'POST']", "['GET', 'PUT']", "['*']")));
        if (below(2))
                json_object_set_new(rule, "path",
                                    json_string(ONE_OF("/a", "/a/**", "/*", "/*/b", "/a/b", "/a/*/**")));
        return rule;
}

static json_t *random_rules(unsigned max) {
        json_t *rules = json_array();

        for (unsigned count = below(max + 1); count > 0; count--)
                json_array_append_new(rules, random_rule());
        return rules;
}

static json_t *random_policy(unsigned allow_max, unsigned deny_max) {
        return store(json_pack("{s{ss so so}}", "egress", "default_action", below(8) ? "deny" : "allow",
                               "allow", random_rules(allow_max), "deny", random_rules(deny_max)));
}

static Target random_target(void) {
        Target target = target_named(ONE_OF("a.b.test", "c.b.test", "b.test"), below(2) ? 443 : 80);

        target.ip += below(4);
        return target;
}

static Request random_request(void) {
        return (Request) {
                .method = ONE_OF("GET", "POST", "PUT"),
                .path = ONE_OF("/", "/a", "/b", "/a/b", "/b/b", "/a/a", "/a/b/c"),
                .has_body = below(3) == 0,
        };
}

static bool rule_has_target(const json_t *rule, const Target *target) {
        const char *name = field_text_or(rule, "domain", field_text(rule, "wildcard_domain"));

        return field_int_or(rule, "port", target->port) == target->port &&
               (name ? fnmatch(name, target->name, 0) == 0
                     : target->ip <= ADDRESS + (field(rule, "cidr") ? 2 : 0));
}

static bool rule_has_path(const json_t *rule, const char *path) {
        const char *pattern = field_text(rule, "path"), *rest = pattern ? strstr(pattern, "/**") : NULL;

        if (!pattern || streq(path, "/"))
                return !pattern;
        return rest ? fnmatch(FORMAT("%.*s", (int) (rest - pattern), pattern), path,
                              FNM_PATHNAME | FNM_LEADING_DIR) == 0
                    : fnmatch(pattern, path, FNM_PATHNAME) == 0;
}

static bool rule_has_method(const json_t *rule, const char *method) {
        const json_t *methods = field(rule, "methods");

        return !methods || array_has_text(methods, "*") || array_has_text(methods, method);
}

/* What the manual says of a policy, worked out from the form that users see. */
static bool policy_allows(const json_t *stored, const Target *target, const Request *request) {
        auto_json json_t *egress = network_rules_render(field(stored, "egress"));
        const char *method = request->method,
                   *also = request->has_body && streq(method, "GET") ? "POST" : method;
        bool allowed = field_is(egress, "default_action", "allow");

        for_each_item(rule, field(egress, "allow"))
                allowed |= rule_has_target(rule, target) && rule_has_path(rule, request->path) &&
                           rule_has_method(rule, method) && rule_has_method(rule, also);
        for_each_item(rule, field(egress, "deny"))
                allowed &= !(rule_has_target(rule, target) && rule_has_path(rule, request->path) &&
                             (rule_has_method(rule, method) || rule_has_method(rule, also)));
        return allowed;
}

static void test_a_request_passes_only_if_the_policy_and_every_ceiling_allow_it(void **) {
        unsigned n_allowed = 0, n_stopped_by_ceiling = 0;

        for (int round = 0; round < ROUNDS / 10; round++) {
                auto_json json_t *config = json_pack("{so s[]}", "policy", random_policy(6, 1), "ceilings");

                for (unsigned count = below(5); count > 0; count--)
                        json_array_append_new(field(config, "ceilings"),
                                              json_pack("{so}", "policy", random_policy(8, 1)));
                for (int i = 0; i < REQUESTS_PER_ROUND; i++) {
                        Target target = random_target();
                        Request request = random_request();
                        bool is_asked_for = policy_allows(field(config, "policy"), &target, &request),
                             allowed = is_asked_for;

                        for_each_item(ceiling, field(config, "ceilings"))
                                allowed =
                                        allowed && policy_allows(field(ceiling, "policy"), &target, &request);
                        if (judge_config(config, &target, &request).allowed != allowed)
                                fail_msg("%s %s%s under %s", request.method, target.name, request.path,
                                         json_dumps(config, 0));
                        n_allowed += allowed;
                        n_stopped_by_ceiling += is_asked_for && !allowed;
                }
        }
        assert_true(n_allowed > ROUNDS / 10 && n_stopped_by_ceiling > ROUNDS / 10);
}

static void test_a_policy_within_a_ceiling_allows_nothing_beyond_it(void **) {
        unsigned n_allowed = 0, n_exceeding = 0;
        char rule[RULE_TEXT_SIZE];

        for (int round = 0; round < ROUNDS; round++) {
                auto_json json_t *policy = random_policy(2, 1), *ceiling = random_policy(8, 0);

                assert_int_equal(policy_is_within(policy, policy, NULL, rule), 1);
                if (policy_is_within(policy, ceiling, NULL, rule) == 0) {
                        n_exceeding++;
                        continue;
                }
                for (int i = 0; i < REQUESTS_PER_ROUND; i++) {
                        Target target = random_target();
                        Request request = random_request();

                        if (!policy_allows(policy, &target, &request))
                                continue;
                        if (!policy_allows(ceiling, &target, &request))
                                fail_msg("%s exceeds %s", json_dumps(policy, 0), json_dumps(ceiling, 0));
                        n_allowed++;
                }
        }
        assert_true(n_allowed > ROUNDS && n_exceeding > ROUNDS / 10);
}

/* An earlier release reads a rule's host and port, ignores its other fields, and skips one with no host. */
static bool earlier_release_allows(const json_t *stored, const Target *target) {
        const json_t *egress = field(stored, "egress");
        bool allowed = field_is(egress, "default_action", "allow");

        for_each_item(rule, field(egress, "allow"))
                allowed |= !field(rule, RULE_WRAPPER) && rule_has_target(rule, target);
        for_each_item(rule, field(egress, "deny"))
                allowed &= field(rule, RULE_WRAPPER) || !rule_has_target(rule, target);
        return allowed;
}

static void test_a_stored_policy_fails_closed_and_is_shown_as_it_was_written(void **) {
        for (int round = 0; round < ROUNDS; round++) {
                auto_json json_t *stored = random_policy(4, 2), *again = store(network_rules_render(stored));
                Target target = random_target();
                Request request = random_request();

                assert_true(!earlier_release_allows(stored, &target) ||
                            policy_allows(stored, &target, &request));
                assert_true(json_equal(stored, again));
                assert_int_equal(network_policy_normalize(again, &(Fault) {}), 0);
                assert_true(json_equal(stored, again));
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_odd_spellings_do_not_widen_an_allow_rule),
                cmocka_unit_test(test_a_deny_rule_catches_odd_spellings),
                cmocka_unit_test(test_a_credential_goes_to_no_path_with_an_escape),
                cmocka_unit_test(test_a_bad_rule_is_refused_with_its_cause),
                cmocka_unit_test(test_a_get_with_a_body_counts_as_a_post_too),
                cmocka_unit_test(test_no_setting_hides_requests_from_their_rules),
                cmocka_unit_test(test_a_deny_rule_for_a_name_guards_the_ports_of_the_web),
                cmocka_unit_test(test_a_names_rule_does_not_hold_at_another_rules_address),
                cmocka_unit_test(test_a_credential_rule_widens_a_profile_and_nothing_else),
                cmocka_unit_test(test_the_rule_that_exceeds_a_ceiling_is_named),
                cmocka_unit_test(test_a_host_is_covered_by_its_wildcards_and_its_networks),
                cmocka_unit_test(test_a_request_passes_only_if_the_policy_and_every_ceiling_allow_it),
                cmocka_unit_test(test_a_policy_within_a_ceiling_allows_nothing_beyond_it),
                cmocka_unit_test(test_a_stored_policy_fails_closed_and_is_shown_as_it_was_written),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
