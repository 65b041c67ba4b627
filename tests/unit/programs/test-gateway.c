/* test-gateway.c: the gateway's rules, names and masks, and sealed secrets. */
#include <fnmatch.h>

#include "gateway/http/head.h"
#include "gateway/tcp/socks.h"
#include "gateway/tcp/tunnel.h"
#include "lib/egress/seal.h"
#include "tests/unit/unit.h"

#define SECRET "s3cr3t-t0k3n"
#define HIDDEN "************"

static Verdict judge(const char *config, const char *name, const char *address, uint16_t port) {
        auto_json json_t *json = parse(config);
        auto_cleanup(rules_done) Rules rules = {};
        Target target = { .port = port };

        text_set(target.name, "%s", name);
        assert_int_equal(rules_parse(json, &rules), 0);
        assert_true(!address || ip_parse(address, &target.ip));
        return address ? rules_judge(&rules, &target) : rules_judge_lookup(&rules, name);
}

static void expect(const char *config, const char *name, const char *address, uint16_t port, bool allowed,
                   const char *rule) {
        Verdict verdict = judge(config, name, address, port);

        assert_string_equal(verdict.rule, rule);
        assert_int_equal(verdict.allowed, allowed);
}

static void test_denials_come_before_allowances(void **) {
        const char *config =
                "{'policy': {'egress': {'default_action': 'deny',"
                " 'allow': [{'cidr': '192.0.2.77/24'}, {'wildcard_domain': '*.a.test'}, {'domain': 'b.test', 'port': 443}],"
                " 'deny': [{'ip': '::ffff:192.0.2.9'}, {'domain': 'no.a.test'}, {'domain': 'x.a.test', 'port': 22},"
                "  {'cidr': '::/0'}]}}}";

        expect(config, "", "192.0.2.1", 80, true, "allow 192.0.2.77/24");
        expect(config, "x.a.test", "192.0.2.9", 80, false, "deny ::ffff:192.0.2.9");
        expect(config, "no.a.test", "192.0.2.1", 80, false, "deny no.a.test");
        expect(config, "x.y.a.test", "198.51.100.1", 80, true, "allow *.a.test");
        expect(config, "a.test", "198.51.100.1", 80, false, "default deny");
        expect(config, "nota.test", "198.51.100.1", 80, false, "default deny");
        expect(config, "b.test", "198.51.100.1", 443, true, "allow b.test:443");
        expect(config, "b.test", "198.51.100.1", 80, false, "default deny");
        expect(config, "x.a.test", "198.51.100.1", 22, false, "deny x.a.test:22");

        expect(config, "b.test", NULL, 0, true, "allow b.test:443");
        expect(config, "x.a.test", NULL, 0, true, "allow *.a.test");
        expect(config, "no.a.test", NULL, 0, false, "deny no.a.test");
        expect("{}", "a.test", NULL, 0, false, "default deny");
}

static void test_no_setting_opens_a_reserved_range(void **) {
        static const char *const reserved[] = { "0.1.2.3",        "127.255.255.255", "169.254.169.254",
                                                "10.11.0.2",      "10.12.255.255",   "100.100.100.200",
                                                "168.63.129.16",  "192.0.0.192",     "224.0.0.1",
                                                "255.255.255.255" };
        static const char *const private[] = { "10.0.0.0",       "10.13.0.0",   "100.127.255.255",
                                               "172.31.255.255", "192.168.0.1", "198.19.0.1" };
        static const char *const public[] = { "9.255.255.255", "100.128.0.0", "172.32.0.0",
                                              "223.255.255.255" };
        const char *open = "{'policy': {'egress': {'default_action': 'allow'}}}";
        const char *all =
                "{'policy': {'egress': {'default_action': 'allow'}}, 'node': {'private_ranges': [{'cidr': '0.0.0.0/0'}]}}";

        for (size_t i = 0; i < ELEMENTSOF(reserved); i++)
                assert_false(judge(all, "", reserved[i], 80).allowed);
        for (size_t i = 0; i < ELEMENTSOF(private); i++)
                assert_true(judge(all, "", private[i], 80).allowed &&
                            !judge(open, "", private[i], 80).allowed);
        for (size_t i = 0; i < ELEMENTSOF(public); i++)
                assert_true(judge(open, "", public[i], 80).allowed);
}

static void test_only_a_ceiling_can_exempt_from_its_own_inspection(void **) {
        const char *config =
                "{'policy': {'egress': {'default_action': 'allow'}, 'tls_interception': 'off'},"
                " 'node': {'ceiling': {'egress': {'default_action': 'deny', 'allow': [{'wildcard_domain': '*.a.test'}]},"
                "  'tls_interception_exemptions': [{'domain': 'pinned.a.test'}]}}}";

        Verdict opened = judge(config, "x.a.test", "192.0.2.1", 443),
                pinned = judge(config, "pinned.a.test", "192.0.2.1", 443);
        assert_true(opened.allowed && opened.by_name && opened.terminates && opened.needs_http);
        assert_true(pinned.allowed && pinned.by_name && !pinned.terminates && !pinned.needs_http);
        expect(config, "b.test", NULL, 0, false, "node's ceiling: default deny");
}

static void test_authorities(void **) {
        static const char *const wrong[] = {
                "",         ":80",           "a.test:",      "a.test:0", "a.test:65536", "a.test:80:80",
                "u@a.test", "a..test",       "a.test..",     "a test",   "a.test/",      "[::1]",
                "1.2.3",    "a.test,b.test", "\xc3\xa4.test"
        };
        char name[HOST_NAME_SIZE];
        uint16_t port;

        for (size_t i = 0; i < ELEMENTSOF(wrong); i++)
                assert_false(authority_parse(wrong[i], strlen(wrong[i]), name, &port));
        assert_false(host_name_parse("a.test\0b.test", 13, name));
        assert_true(authority_parse("A.Test.:8443", 12, name, &port) && streq(name, "a.test") &&
                    port == 8443);
        assert_true(authority_parse("192.0.2.1", 9, name, &port) && streq(name, "") && port == 0);
}

static void test_proxy_urls(void **) {
        static const char *const wrong[] = { "proxy.test:1",
                                             "https://proxy.test:1",
                                             "http://proxy.test",
                                             "http://:1",
                                             "http://proxy.test:0",
                                             "http://proxy.test:1/a",
                                             "http://a%0a:b@proxy.test:1",
                                             "http://a b@proxy.test:1" };
        Proxy proxy;

        for (size_t i = 0; i < ELEMENTSOF(wrong); i++)
                assert_false(proxy_parse(wrong[i], &proxy));
        assert_true(proxy_parse("http://me:p%40%20s@proxy.test:3128/", &proxy));
        assert_string_equal(FORMAT("%s %s %u", proxy.login, proxy.host, proxy.port),
                            "me:p@ s proxy.test 3128");
}

/* The labels end alike, so that a suffix which is not made of whole labels would match by mistake. */
static Name random_domain(unsigned *seed) {
        static const char *const labels[] = { "a", "ba", "b", "a-b" };
        Name name = { "test" };

        for (int count = rand_r(seed) % 4; count > 0; count--)
                text_set(name.text, "%s",
                         FORMAT("%s.%s", labels[rand_r(seed) % ELEMENTSOF(labels)], name.text));
        return name;
}

static void test_hosts_cover_what_the_same_shell_patterns_match(void **) {
        unsigned seed = 1;

        for (int round = 0; round < 10000; round++) {
                auto_json json_t *hosts = json_array();
                Name name = random_domain(&seed);
                bool matches = false;

                for (int count = rand_r(&seed) % 3; count > 0; count--) {
                        Name domain = random_domain(&seed);
                        const char *host = FORMAT("%s%s", rand_r(&seed) % 2 ? "*." : "", domain.text);

                        json_array_append_new(hosts, json_string(host));
                        matches = matches || fnmatch(host, name.text, 0) == 0;
                }
                assert_int_equal(hosts_cover(hosts, name.text), matches);
        }
}

static const Needles needles = { (char *[]) { SECRET }, 1 };

static void test_secret_is_masked_wherever_it_is_split(void **) {
        static const char text[] = "a" SECRET SECRET "\ns3cr" SECRET,
                          hidden[] = "a" HIDDEN HIDDEN "\ns3cr" HIDDEN;
        size_t size = strlen(text);

        for (size_t first = 0; first <= size; first++)
                for (size_t second = first; second <= size; second++) {
                        auto_cleanup(mask_done) Mask mask = { .needles = &needles };
                        auto_buffer Buffer out = {};

                        assert_int_equal(mask_feed(&mask, text, first, false, &out), 0);
                        assert_int_equal(mask_feed(&mask, text + first, second - first, false, &out), 0);
                        assert_int_equal(mask_feed(&mask, text + second, size - second, true, &out), 0);
                        assert_int_equal(out.size, size);
                        assert_memory_equal(buffer_data(&out), hidden, size);
                }
}

static size_t passed_of(const char *data, size_t size, bool is_grpc) {
        auto_cleanup(mask_done) Mask mask = { .needles = &needles, .is_grpc = is_grpc };
        auto_buffer Buffer out = {};

        assert_int_equal(mask_feed(&mask, data, size, false, &out), 0);
        return out.size;
}

static void test_what_is_held_back_says_nothing_of_the_secret(void **) {
        assert_int_equal(passed_of("a right guess: s3c", 18, false),
                         passed_of("a wrong guess: xyz", 18, false));
        assert_int_equal(passed_of("data: an event\n", 15, false), 15);
        assert_int_equal(passed_of("\0\0\0\0\2hi\0\0\0\0\3hi", 14, true), 12);
}

static void test_websocket_message_is_masked_across_its_frames(void **) {
        static const char frames[] = "\x01\x06s3cr3t\x89\x0c" SECRET "\x80\x06-t0k3n\x82\0";
        static const char hidden[] = "\x89\x0c" HIDDEN "\x81\x0c" HIDDEN "\x82\0";
        auto_cleanup(mask_done) Mask mask = { .needles = &needles };
        auto_buffer Buffer out = {};
        WebSocket socket = { .mask = &mask };

        assert_int_equal(websocket_feed(&socket, frames, sizeof(frames) - 1, &out), 0);
        assert_int_equal(out.size, sizeof(hidden) - 1);
        assert_memory_equal(buffer_data(&out), hidden, out.size);
        assert_int_equal(websocket_feed(&socket, "\xc1\x01x", 3, &out), -EPROTO);
        buffer_done(&socket.input);
}

static void test_sealed_secret_opens_only_for_its_owner(void **) {
        EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "X25519"),
                 *other = EVP_PKEY_Q_keygen(NULL, NULL, "X25519");
        auto_buffer Buffer public = {}, sealed = {}, opened = {};

        assert_int_equal(sealing_key_export(key, &public), 0);
        assert_int_equal(secret_seal(buffer_data(&public), "org", "id", SECRET, &sealed), 0);
        assert_int_equal(secret_open(other, "org", "id", buffer_data(&sealed), &opened), -EBADMSG);
        assert_int_equal(secret_open(key, "other", "id", buffer_data(&sealed), &opened), -EBADMSG);
        assert_int_equal(secret_open(key, "org", "other", buffer_data(&sealed), &opened), -EBADMSG);
        assert_int_equal(secret_open(key, "org", "id", buffer_data(&sealed), &opened), 0);
        assert_string_equal(buffer_data(&opened), SECRET);
        EVP_PKEY_free(key);
        EVP_PKEY_free(other);
}

static void test_only_hosts_with_transforms_are_opened(void **) {
        const char *config =
                "{'policy': {'egress': {'default_action': 'allow'}, 'header_transforms': ["
                " {'wildcard_domain': '*.test'}, {'domain': 'x.a.test'}, {'wildcard_domain': '*.a.test'}]}}";
        auto_json json_t *json = parse(config);
        auto_cleanup(rules_done) Rules rules = {};

        assert_int_equal(rules_parse(json, &rules), 0);
        assert_int_equal(rules_find_transform(&rules, "a.test"), 0);
        assert_int_equal(rules_find_transform(&rules, "x.a.test"), 1);
        assert_int_equal(rules_find_transform(&rules, "y.x.a.test"), 2);
        assert_int_equal(rules_find_transform(&rules, "test"), -ENOENT);
        assert_true(judge(config, "a.test", "192.0.2.1", 443).terminates);
        assert_false(judge(config, "a.test", "192.0.2.1", 5432).terminates);
        assert_false(judge(config, "a.example", "192.0.2.1", 443).terminates);
}

static bool allows_proxy(const char *config, const char *name, const char *address) {
        auto_json json_t *json = parse(config);
        auto_cleanup(rules_done) Rules rules = {};
        Target proxy = { .port = 1080 };

        text_set(proxy.name, "%s", name);
        assert_int_equal(rules_parse(json, &rules), 0);
        assert_true(ip_parse(address, &proxy.ip));
        return rules_judge_proxy(&rules, &proxy, false).allowed;
}

static void test_a_sandboxs_proxy_passes_the_guards_and_not_its_policy(void **) {
        const char *ceiling = "{'node': {'ceiling': {'egress': {'default_action': 'deny',"
                              " 'allow': [{'ip': '192.0.2.1'}, {'wildcard_domain': '*.test'}]},"
                              " 'tls_interception_exemptions': [{'domain': 'exempt.test'}]}}}";

        assert_true(allows_proxy("{}", "", "192.0.2.1"));
        assert_false(allows_proxy("{}", "", "127.0.0.1"));
        assert_false(allows_proxy("{}", "a.test", "169.254.169.254"));
        assert_false(allows_proxy("{}", "", "10.0.0.1"));
        assert_true(allows_proxy("{'node': {'private_ranges': [{'ip': '10.0.0.1'}]}}", "", "10.0.0.1"));
        assert_true(allows_proxy(ceiling, "", "192.0.2.1"));
        assert_false(allows_proxy(ceiling, "", "192.0.2.2"));
        assert_false(allows_proxy(ceiling, "web.test", "192.0.2.2"));
        assert_true(allows_proxy(ceiling, "exempt.test", "192.0.2.2"));
}

/* Reads as the gateway does, from memory that ends where the bytes do. Returns the reply's size. */
static ssize_t measure_reply(SocksStep step, const uint8_t reply[SOCKS_REPLY_MAX]) {
        for (size_t size = 0;;) {
                auto_free uint8_t *data = malloc(MAX(size, 1U));

                assert_non_null(data);
                memcpy(data, reply, size);
                ssize_t lacking = socks_reply_lacks(step, data, size);
                if (lacking <= 0)
                        return lacking < 0 ? lacking : (ssize_t) size;
                size += (size_t) lacking;
                assert_true(size <= SOCKS_REPLY_MAX);
        }
}

#define MEASURE(step, ...) measure_reply((step), (const uint8_t[SOCKS_REPLY_MAX]) { __VA_ARGS__ })

static void test_socks_replies_are_read_to_their_end_and_no_further(void **) {
        assert_int_equal(MEASURE(SOCKS_METHOD, 5, 0), 2);
        assert_int_equal(MEASURE(SOCKS_LOGIN, 1, 0), 2);
        assert_int_equal(MEASURE(SOCKS_CONNECT, 5, 4, 0, 1), 2);
        assert_int_equal(MEASURE(SOCKS_METHOD, 'H', 'T'), -EPROTO);
        assert_int_equal(MEASURE(SOCKS_LOGIN, 5, 0), -EPROTO);
        assert_int_equal(MEASURE(SOCKS_CONNECT, 4, 0, 0, 1), -EPROTO);

        for (int kind = 0; kind <= UINT8_MAX; kind++)
                for (int length = 0; length <= UINT8_MAX; length++)
                        assert_int_equal(MEASURE(SOCKS_CONNECT, 5, 0, 0, (uint8_t) kind, (uint8_t) length),
                                         kind == 1   ? 10
                                         : kind == 3 ? 7 + length
                                         : kind == 4 ? 22
                                                     : -EPROTO);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_denials_come_before_allowances),
                cmocka_unit_test(test_no_setting_opens_a_reserved_range),
                cmocka_unit_test(test_only_a_ceiling_can_exempt_from_its_own_inspection),
                cmocka_unit_test(test_authorities),
                cmocka_unit_test(test_proxy_urls),
                cmocka_unit_test(test_hosts_cover_what_the_same_shell_patterns_match),
                cmocka_unit_test(test_secret_is_masked_wherever_it_is_split),
                cmocka_unit_test(test_what_is_held_back_says_nothing_of_the_secret),
                cmocka_unit_test(test_websocket_message_is_masked_across_its_frames),
                cmocka_unit_test(test_sealed_secret_opens_only_for_its_owner),
                cmocka_unit_test(test_only_hosts_with_transforms_are_opened),
                cmocka_unit_test(test_a_sandboxs_proxy_passes_the_guards_and_not_its_policy),
                cmocka_unit_test(test_socks_replies_are_read_to_their_end_and_no_further),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
