/* test-download.c: ranges of a file, and its name in a header. */
#include "lib/http/download.h"
#include "tests/unit/unit.h"

#define ROUNDS 2000

static void each_form_of_range_gives_its_bytes(void **) {
        static const struct {
                const char *header;
                int result;
                ByteRange range;
        } cases[] = {
                { "bytes=0-9", 1, { 0, 10 } },
                { "Bytes=90-", 1, { 90, 10 } },
                { "bytes=-10", 1, { 90, 10 } },
                { "bytes=-500", 1, { 0, 100 } },
                { "bytes=99-99999999999999999999", 1, { 99, 1 } },
                { "bytes=100-", .result = -ERANGE },
                { "bytes=99999999999999999999-", .result = -ERANGE },
                { "bytes=-0", .result = -ERANGE },
                { "bytes=5-4", .result = 0 },
                { "bytes=0-1,5-6", .result = 0 },
                { "bytes=-", .result = 0 },
                { "bytes=", .result = 0 },
                { "bytes=--1", .result = 0 },
                { "lines=0-1", .result = 0 },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                ByteRange range = {};

                assert_int_equal(byte_range_parse(cases[i].header, 100, &range), cases[i].result);
                assert_memory_equal(&range, &cases[i].range, sizeof(range));
        }
}

static void a_head_and_either_form_of_its_tail_make_the_file(void **) {
        srandom(1);
        for (int round = 0; round < ROUNDS; round++) {
                long size = 2 + random() % 50, cut = 1 + random() % (size - 1);
                ByteRange head, tail, suffix;

                assert_int_equal(byte_range_parse(FORMAT("bytes=0-%ld", cut - 1), size, &head), 1);
                assert_int_equal(byte_range_parse(FORMAT("bytes=%ld-", cut), size, &tail), 1);
                assert_int_equal(byte_range_parse(FORMAT("bytes=-%ld", size - cut), size, &suffix), 1);
                assert_true(head.offset == 0 && head.length == tail.offset &&
                            tail.offset + tail.length == size);
                assert_memory_equal(&tail, &suffix, sizeof(tail));
        }
}

static void a_name_stays_text(void **) {
        auto_buffer Buffer value = {};

        assert_int_equal(disposition_format("é \"a\";\r\n%.pdf", &value), 0);
        assert_string_equal(buffer_data(&value), "attachment; filename=\"__ _a_;___.pdf\"; "
                                                 "filename*=UTF-8''%C3%A9%20%22a%22%3B%0D%0A%25.pdf");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(each_form_of_range_gives_its_bytes),
                cmocka_unit_test(a_head_and_either_form_of_its_tail_make_the_file),
                cmocka_unit_test(a_name_stays_text),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
