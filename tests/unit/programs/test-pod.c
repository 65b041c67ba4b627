/* test-pod.c: the keys that pods derive from their Secret, and the rules that close a cluster to guests. */
#include "lib/base/encoding.h"
#include "lib/netpolicy/rules.h"
#include "lib/pki/derive.h"
#include "tests/unit/unit.h"

#define SECRET "0123456789abcdef0123456789abcdef"

static Digest digest_of(const Pair *pair) {
        auto_buffer Buffer text = {};

        assert_int_equal(pair_format(pair, NULL, &text), 0);
        return sha256_hex(buffer_data(&text), text.size);
}

/* A rack's data is sealed with these, so no release may derive others. */
static void test_a_secret_gives_the_same_keys_for_ever(void **) {
        auto_pair Pair ca = {}, exchange = {};

        assert_true(pair_derive_ca(SECRET, "SPACE rack CA", 0, &ca));
        assert_true(pair_derive_exchange_key(SECRET, "sealing_key", &exchange));
        assert_string_equal(digest_of(&ca).text,
                            "3e7ad8e3445170d7045ebf72f06c66eada50a2050ceb9a5ecd1b6f3ec7e527f8");
        assert_string_equal(digest_of(&exchange).text,
                            "cedd2b58fb8ef231943c47afe403891e5cc2f5ff79391d7dfe2e643e24f1f4f5");
        assert_int_equal(X509_verify(ca.certificate, ca.key), 1);
}

static void test_each_secret_and_each_name_has_a_key_of_its_own(void **) {
        auto_pair Pair first = {}, other_name = {}, other_secret = {};

        assert_true(pair_derive_ca(SECRET, "a", 0, &first));
        assert_true(pair_derive_ca(SECRET, "b", 0, &other_name));
        assert_true(pair_derive_ca(SECRET "0", "a", 0, &other_secret));
        assert_int_equal(EVP_PKEY_eq(first.key, other_name.key), 0);
        assert_int_equal(EVP_PKEY_eq(first.key, other_secret.key), 0);
}

static void parse_open_policy(const char *private_ranges, Rules *rules) {
        auto_json json_t *config = json_loads(
                FORMAT("{\"policy\": {\"egress\": {\"default_action\": \"allow\", \"allow\": "
                       " [{\"cidr\": \"192.0.2.0/24\"}, {\"domain\": \"a.cluster.local\"}]}},"
                       " \"cluster\": [{\"cidr\": \"192.0.2.0/25\"}, {\"wildcard_domain\": \"*.cluster.local\"}],"
                       " \"node\": {\"private_ranges\": [%s]}}",
                       private_ranges),
                0, NULL);

        assert_non_null(config);
        assert_int_equal(rules_parse(config, rules), 0);
}

#define HOST(last) (&(Target) { .ip = 0xc0000200 + (last), .port = 80 })

static void test_no_policy_opens_the_cluster(void **) {
        auto_cleanup(rules_done) Rules rules = {};

        parse_open_policy("", &rules);
        for (unsigned last = 0; last < 256; last++) {
                assert_int_equal(rules_judge(&rules, HOST(last)).allowed, last >= 128);
                assert_int_equal(rules_judge_proxy(&rules, HOST(last), false).allowed, last >= 128);
        }
        assert_false(rules_judge_lookup(&rules, "a.cluster.local").allowed);
        assert_false(rules_judge_proxy_lookup(&rules, "a.b.svc.cluster.local").allowed);
        assert_true(rules_judge_lookup(&rules, "mycluster.local").allowed);
}

static void test_the_operator_can_open_one_service(void **) {
        auto_cleanup(rules_done) Rules rules = {};

        parse_open_policy("{\"ip\": \"192.0.2.7\"}", &rules);
        assert_true(rules_judge(&rules, HOST(7)).allowed);
        assert_false(rules_judge(&rules, HOST(8)).allowed);
        assert_true(rules_judge_lookup(&rules, "a.cluster.local").allowed);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_a_secret_gives_the_same_keys_for_ever),
                cmocka_unit_test(test_each_secret_and_each_name_has_a_key_of_its_own),
                cmocka_unit_test(test_no_policy_opens_the_cluster),
                cmocka_unit_test(test_the_operator_can_open_one_service),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
