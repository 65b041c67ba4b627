/* test-base.c: durations, times, IDs, text, base64, hashes and buffers. */
#include "lib/base/clock.h"
#include "lib/base/encoding.h"
#include "lib/base/uuid.h"
#include "tests/unit/unit.h"

static void test_durations(void **) {
        static const struct {
                const char *text;
                usec_t expected;
        } good[] = {
                { "30s", 30 * SEC }, { "1.5m", 90 * SEC },
                { "0.1m", 6 * SEC }, { "2h", 2 * HOUR },
                { "1d", DAY },       { ".5s", SEC / 2 },
                { "0.0000001s", 1 }, { "4294967295s", UINT32_MAX * SEC },
        };
        static const char *const bad[] = { "",    "s",    "30",     "0s",  "0.0m", "-1s",
                                           "+1s", "1e3s", "1.2.3s", " 1s", "5w",   ".s" };
        usec_t value;

        for (size_t i = 0; i < ELEMENTSOF(good); i++) {
                assert_int_equal(duration_parse(good[i].text, &value), 0);
                assert_int_equal(value, good[i].expected);
        }
        for (size_t i = 0; i < ELEMENTSOF(bad); i++)
                assert_int_equal(duration_parse(bad[i], &value), -EINVAL);
        assert_int_equal(duration_parse("4294967296s", &value), -ERANGE);
        assert_int_equal(duration_parse("99999999999999999999999d", &value), -ERANGE);
}

static void test_timestamps(void **) {
        Timestamp time = timestamp_format(1893553445 * SEC + 6);
        usec_t value;

        assert_string_equal(time.text, "2030-01-02T03:04:05.000006Z");
        assert_int_equal(timestamp_parse(time.text, &value), 0);
        assert_int_equal(value, 1893553445 * SEC + 6);
        assert_int_equal(timestamp_parse("1970-01-01T00:00:01.5Z", &value), 0);
        assert_int_equal(value, 1500 * MSEC);
        assert_int_equal(timestamp_parse("1970-01-01T01:30:01+01:30", &value), 0);
        assert_int_equal(value, SEC);
        assert_int_equal(timestamp_parse("1970-01-01T00:00:01", &value), -EINVAL);
        assert_int_equal(timestamp_parse("1970-01-01T00:00:01Zulu", &value), -EINVAL);
}

static void test_uuids(void **) {
        Uuid last = uuid_new(), parsed;

        for (int i = 0; i < 10000; i++) {
                Uuid next = uuid_new();
                assert_true(strcmp(last.text, next.text) < 0);
                assert_int_equal(next.text[14], '7');
                assert_non_null(strchr("89ab", next.text[19]));
                last = next;
        }

        assert_int_equal(uuid_parse("0190ABCD-0000-7000-8000-00000000000F", &parsed), 0);
        assert_string_equal(parsed.text, "0190abcd-0000-7000-8000-00000000000f");
        assert_int_equal(uuid_parse("0190abcd-0000-7000-8000-0000000/../f", &parsed), -EINVAL);
        assert_int_equal(uuid_parse("0190abcd00000-7000-8000-00000000000f", &parsed), -EINVAL);
        assert_int_equal(uuid_parse(NULL, &parsed), -EINVAL);
}

static void test_text(void **) {
        int64_t number;
        char control[] = "a\x1b[2J\nb\xc3\xa9", cut[] = "caf\xc3";

        text_make_printable(control);
        assert_string_equal(control, "a?[2J b\xc3\xa9");
        text_make_printable(cut);
        assert_string_equal(cut, "caf?");

        assert_int_equal(parse_decimal("9223372036854775807", INT64_MAX, &number), 0);
        assert_int_equal(parse_decimal("9223372036854775808", INT64_MAX, &number), -ERANGE);
        assert_int_equal(parse_decimal("-1", 10, &number), -EINVAL);
        assert_int_equal(parse_decimal("", 10, &number), -EINVAL);

        assert_true(secret_equal("abc", "abc"));
        assert_false(secret_equal("abc", "abd") || secret_equal("abc", "ab") || secret_equal(NULL, NULL));
}

static void test_base64(void **) {
        static const char *const bad[] = { "YQ=", "Y=Q=", "YQ ==", "YQ\n=", "====" };
        auto_buffer Buffer text = {}, bytes = {};

        assert_int_equal(base64_encode("\0\xff\xfe!", 4, &text), 0);
        assert_memory_equal(buffer_data(&text), "AP/+IQ==", 8);
        assert_int_equal(base64_decode(buffer_data(&text), text.size, &bytes), 0);
        assert_int_equal(bytes.size, 4);
        assert_memory_equal(buffer_data(&bytes), "\0\xff\xfe!", 4);

        for (size_t i = 0; i < ELEMENTSOF(bad); i++)
                assert_int_equal(base64_decode(bad[i], strlen(bad[i]), &bytes), -EINVAL);
}

static void test_buffer_is_a_queue(void **) {
        auto_buffer Buffer buffer = {};
        uint32_t written = 0, read = 0;

        for (int round = 0; round < 1000; round++) {
                for (int i = 0; i < 7; i++, written++)
                        assert_int_equal(buffer_append(&buffer, &written, sizeof(written)), 0);
                for (int i = 0; i < 6; i++, read++) {
                        assert_memory_equal(buffer_data(&buffer), &read, sizeof(read));
                        buffer_consume(&buffer, sizeof(read));
                }
        }
        assert_int_equal(buffer.size, 1000 * sizeof(read));
        assert_null(buffer_reserve(&buffer, SIZE_MAX - 1));
}

static void test_pieces_hash_as_the_whole_does(void **) {
        auto_cleanup(hasher_done) Hasher pieces = {}, nothing = {};
        Digest digest;

        assert_int_equal(hasher_add(&pieces, "a", 1), 0);
        assert_int_equal(hasher_add(&pieces, "bc", 2), 0);
        assert_int_equal(hasher_finish(&pieces, &digest), 0);
        assert_string_equal(digest.text, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");

        assert_int_equal(hasher_finish(&nothing, &digest), 0);
        assert_string_equal(digest.text, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_durations),
                cmocka_unit_test(test_timestamps),
                cmocka_unit_test(test_uuids),
                cmocka_unit_test(test_text),
                cmocka_unit_test(test_base64),
                cmocka_unit_test(test_buffer_is_a_queue),
                cmocka_unit_test(test_pieces_hash_as_the_whole_does),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
