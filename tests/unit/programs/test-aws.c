/* test-aws.c: ARNs, the URLs of stores and of agents, and the answers of AWS. Nothing is dialled. */
#include "lib/aws/arn.h"
#include "lib/aws/identity.h"
#include "objstore/location.h"
#include "objstore/upload.h"
#include "secrets/answer.h"
#include "tests/unit/unit.h"

#define IN(region) "arn:aws:secretsmanager:" region ":123456789012:secret:"
#define ARN IN("eu-west-1") "team/key-AbC123"

static void test_only_a_whole_arn_of_a_real_region_is_valid(void **) {
        static const char *const invalid[] = {
                "",
                "team/key-AbC123",
                IN("eu-west-1") "team/key",
                IN("eu-west-1") "-AbC123",
                IN("eu-west-1") "key-AbC123:field::",
                IN("eu-west-1") "a\"b-AbC123",
                IN("eu-west-1") "*-AbC123",
                IN("") "key-AbC123",
                IN("s3-us-west-2") "key-AbC123",
                IN("eu-west-1.example.test/") "key-AbC123",
                IN("cn-north-1") "key-AbC123",
                "arn:aws:ssm:eu-west-1:123456789012:secret:key-AbC123",
                "arn:aws:secretsmanager:eu-west-1::secret:key-AbC123",
        };
        Name region;

        for (size_t i = 0; i < ELEMENTSOF(invalid); i++)
                assert_non_null(secret_arn_parse(invalid[i], &region));
        assert_null(secret_arn_parse(ARN, &region));
        assert_string_equal(region.text, "eu-west-1");
        assert_null(secret_arn_parse(
                "arn:aws-us-gov:secretsmanager:us-gov-west-1:123456789012:secret:k-AbC123", &region));
}

static void test_a_pattern_spells_out_all_but_the_name_and_can_match(void **) {
        assert_null(secret_arn_check_pattern(ARN));
        assert_null(secret_arn_check_pattern(IN("eu-west-1") "*"));
        assert_null(secret_arn_check_pattern(IN("eu-west-1") "team/*/key-??????"));
        assert_non_null(secret_arn_check_pattern("*"));
        assert_non_null(secret_arn_check_pattern(IN("eu-*-1") "*"));
        assert_non_null(secret_arn_check_pattern(IN("eu-west-1") "team/key"));
        assert_non_null(secret_arn_check_pattern(IN("eu-west-1") "100%*"));
        assert_non_null(secret_arn_check_pattern("arn:aws:secretsmanager:eu-west-1:*:secret:*"));
}

static void test_the_token_goes_in_the_clear_only_to_an_agent(void **) {
        static const char *const safe[] = {
                "http://169.254.170.23/v1/credentials",
                "http://[fd00:ec2::23]/v1/credentials",
                "http://127.8.0.1:80/",
                "http://[::1]/",
                "http://localhost:1/",
                "https://agent.test/",
        };
        static const char *const unsafe[] = {
                "http://169.254.169.254/",
                "http://127.0.0.1.agent.test/",
                "http://127.0.0.1@agent.test/",
                "http://192.0.2.1/",
                "ftp://127.0.0.1/",
                "127.0.0.1",
                "",
        };

        for (size_t i = 0; i < ELEMENTSOF(safe); i++)
                assert_true(aws_agent_url_is_safe(safe[i]));
        for (size_t i = 0; i < ELEMENTSOF(unsafe); i++)
                assert_false(aws_agent_url_is_safe(unsafe[i]));
}

static int accept_grant(AwsIdentity *identity, const char *token, usec_t end) {
        Timestamp time = timestamp_format(end);
        auto_free char *text = requote(
                FORMAT("{'AccessKeyId': 'A', 'SecretAccessKey': 'b/+', 'Token': '%s', 'Expiration': '%s'}",
                       token, time.text));

        return aws_identity_accept(identity, text, strlen(text));
}

static void test_keys_are_renewed_before_their_end(void **) {
        auto_cleanup(aws_identity_done) AwsIdentity identity = {};
        usec_t end = wall_clock() + HOUR;

        assert_int_equal(accept_grant(&identity, "c=", end), 0);
        assert_int_equal(accept_grant(&identity, "c\\r\\nHeader: d", end + HOUR), -EBADMSG);
        assert_int_equal(identity.renew_at, end - 5 * MINUTE);
}

static void test_the_forms_of_a_stores_url(void **) {
        /* With no region, the last is a part of the complaint. With no URL, it stays as it was. */
        static const struct {
                const char *url, *node_region, *region, *result;
        } cases[] = {
                { "https://store.test/rack", NULL, "us-east-1", NULL },
                { "https://s3.eu-west-1.store.test", "ap-south-1", "ap-south-1", NULL },
                { "https://b.s3.eu-west-1.amazonaws.com", "ap-south-1", "eu-west-1", NULL },
                { "https://S3.EU-WEST-1.amazonaws.com:443/b/rack", NULL, "eu-west-1", NULL },
                { "https://b.s3-eu-west-1.amazonaws.com/", NULL, "eu-west-1", NULL },
                { "https://b.s3.dualstack.cn-north-1.amazonaws.com.cn", NULL, "cn-north-1", NULL },
                { "https://bucket.vpce-1a.s3.us-gov-west-1.vpce.amazonaws.com/b", NULL, "us-gov-west-1",
                  NULL },
                { "https://my-rack-1.s3.amazonaws.com", "ap-south-1", "ap-south-1", NULL },
                { "s3://bkt", NULL, "us-east-1", "https://bkt.s3.us-east-1.amazonaws.com" },
                { "s3://bkt/a/b", "cn-north-1", "cn-north-1",
                  "https://bkt.s3.cn-north-1.amazonaws.com.cn/a/b" },
                { "s3://b.kt/a", "eu-west-1", "eu-west-1", "https://s3.eu-west-1.amazonaws.com/b.kt/a" },
                { "s3://store.test:9000/b", NULL, NULL, "not the name of a bucket" },
                { "s3://bkt", "auto", NULL, "has no region auto" },
                { "https://s3.eu-west-1.amazonaws.com/", NULL, NULL, "names no bucket" },
                { "https://s3.amazonaws.com", NULL, NULL, "names no bucket" },
        };
        auto_json json_t *at_odds =
                parse("{'url': 'https://b.s3.eu-west-1.amazonaws.com', 'region': 'us-east-2'}");
        Fault fault = {};

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                auto_json json_t *store = json_pack("{ss}", "url", cases[i].url);

                assert_int_equal(location_complete(store, cases[i].node_region, &fault),
                                 cases[i].region ? 0 : FAULTED);
                if (cases[i].region) {
                        assert_string_equal(field_text(store, "region"), cases[i].region);
                        assert_string_equal(field_text(store, "url"), cases[i].result ?: cases[i].url);
                } else
                        assert_non_null(strstr(fault.message, cases[i].result));
        }
        assert_int_equal(location_complete(at_odds, NULL, &fault), FAULTED);
        assert_string_equal(fault.message, "the URL is in the region eu-west-1, and not in us-east-2");
}

static void test_parts_stay_within_the_limits_of_s3(void **) {
        for (size_t size = 1; size <= 5 * KIB * GIB; size += size / 50 + 1) {
                size_t part = upload_part_size(size);

                assert_in_range(part, 5 * MIB, 5 * GIB);
                assert_int_equal(part % MIB, 0);
                assert_true(howmany(size, part) <= 10000);
        }
}

static json_t *judge(int status, const char *body) {
        auto_free char *text = requote(body);

        return answer_judge(ARN, status, &(Buffer) { text, .size = strlen(text) });
}

static void test_which_answers_withdraw_a_secret(void **) {
        static const struct {
                const char *body;
                int status;
                bool is_passing;
        } cases[] = {
                { "{'__type': 'ResourceNotFoundException'}", 400, false },
                { "{'__type': 'InvalidRequestException'}", 400, false },
                { "{'__type': 'DecryptionFailure'}", 400, false },
                { "Forbidden", 403, false },
                { "{'ARN': '" ARN "', 'SecretBinary': 'YmluYXJ5IGRhdGE='}", 200, false },
                { "{'ARN': '" ARN "', 'SecretString': 'short'}", 200, false },
                { "{'ARN': '" ARN "-XyZ789', 'SecretString': 'of another secret'}", 200, false },
                { "{'__type': 'com.amazon.coral.service#ExpiredTokenException'}", 400, true },
                { "{'__type': 'InternalServiceError'}", 500, true },
                { "<html>", 200, true },
                { "", 429, true },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                auto_json json_t *outcome = judge(cases[i].status, cases[i].body);

                assert_null(field(outcome, "value"));
                assert_int_equal(field_bool(outcome, "is_passing"), cases[i].is_passing);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_only_a_whole_arn_of_a_real_region_is_valid),
                cmocka_unit_test(test_a_pattern_spells_out_all_but_the_name_and_can_match),
                cmocka_unit_test(test_the_token_goes_in_the_clear_only_to_an_agent),
                cmocka_unit_test(test_keys_are_renewed_before_their_end),
                cmocka_unit_test(test_the_forms_of_a_stores_url),
                cmocka_unit_test(test_parts_stay_within_the_limits_of_s3),
                cmocka_unit_test(test_which_answers_withdraw_a_secret),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
