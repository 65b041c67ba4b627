/* test-agent.c: the agent protocol's frames, and the agent's store of output. */
#include "agent/process/output.h"
#include "tests/unit/unit.h"

static int parse_bytes(const char *bytes, size_t size) {
        auto_buffer Buffer buffer = {};
        Frame frame;

        assert_int_equal(buffer_append(&buffer, bytes, size), 0);
        return frame_parse(&buffer, 100, &frame);
}

#define PARSE(literal) parse_bytes((literal), sizeof(literal) - 1)

/* Agents in old snapshots speak these very bytes. */
static void test_wire_format(void **) {
        static const char expected[] = "\1\0\0\0\7{\"a\":1}"
                                       "\3\0\0\0\12\0\0\0\0\0\0\1\2hi";
        auto_json json_t *message = parse("{'a': 1}");
        auto_buffer Buffer buffer = {};
        Frame frame;

        assert_int_equal(frame_append_json(&buffer, message), 0);
        assert_int_equal(frame_append_output(&buffer, FRAME_STDERR, 258, "hi", 2), 0);
        assert_int_equal(buffer.size, sizeof(expected) - 1);
        assert_memory_equal(buffer_data(&buffer), expected, buffer.size);

        assert_int_equal(frame_parse(&buffer, 100, &frame), 1);
        auto_json json_t *received = frame_to_json(&frame);
        assert_true(json_equal(received, message));

        buffer_consume(&buffer, frame.wire_size);
        assert_int_equal(frame_parse(&buffer, 100, &frame), 1);
        assert_int_equal(frame.type, FRAME_STDERR);
        assert_int_equal(frame.seq, 258);
        assert_memory_equal(frame.data, "hi", frame.size);
}

static void test_bad_frames_are_refused_from_their_header(void **) {
        assert_int_equal(PARSE("\1\0\0\0"), 0);
        assert_int_equal(PARSE("\1\0\0\0\144{"), 0);
        assert_int_equal(PARSE("\1\0\0\0\145"), -EBADMSG);
        assert_int_equal(PARSE("\1\377\377\377\377"), -EBADMSG);
        assert_int_equal(PARSE("\1\0\0\0\0"), -EBADMSG);
        assert_int_equal(PARSE("\7\0\0\0\1"), -EBADMSG);
        assert_int_equal(PARSE("\2\0\0\0\10"), -EBADMSG);
        assert_int_equal(PARSE("\2\0\1\0\11"), -EBADMSG);
        assert_int_equal(PARSE("\2\0\0\0\11\0\0\0\0\0\0\0\0x"), -EBADMSG);
        assert_int_equal(PARSE("\2\0\0\0\11\0\40\0\0\0\0\0\0x"), -EBADMSG);
}

static void test_costly_json_is_not_parsed(void **) {
        auto_buffer Buffer text = {};

        assert_int_equal(buffer_append_text(&text, "{\"a\":[0"), 0);
        for (int i = 0; i < FRAME_VALUES_MAX; i++)
                assert_int_equal(buffer_append_text(&text, ",0"), 0);
        assert_int_equal(buffer_append_text(&text, "]}"), 0);

        assert_null(frame_to_json(&(Frame) { FRAME_JSON, .data = buffer_data(&text), .size = text.size }));
        assert_null(frame_to_json(&(Frame) { FRAME_JSON, .data = "[]", .size = 2 }));
}

static void test_output_drops_only_what_was_delivered(void **) {
        auto_cleanup(output_done) Output output = {};

        for (int64_t seq = 1; seq <= 1000; seq++)
                assert_int_equal(output_append(&output, FRAME_STDOUT, &seq, sizeof(seq)), 0);
        size_t each = output_cost_after(&output, 999);
        assert_int_equal(output_cost_after(&output, 0), 1000 * each);

        output_trim(&output, 0, 400);
        assert_null(output_get(&output, 400));
        assert_memory_equal(output_get(&output, 401)->data, &(int64_t) { 401 }, sizeof(int64_t));

        output_trim(&output, 10 * each, 1000);
        assert_int_equal(output.dropped, 990);
        assert_int_equal(output_cost_after(&output, 5), 10 * each);
        assert_null(output_get(&output, 1001));

        /* A reader's position may lie past the end. */
        output_trim(&output, 0, 5000);
        assert_int_equal(output.dropped, 1000);
        assert_int_equal(output_append(&output, FRAME_STDERR, "x", 1), 0);
        assert_int_equal(output_get(&output, 1001)->stream, FRAME_STDERR);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_wire_format),
                cmocka_unit_test(test_bad_frames_are_refused_from_their_header),
                cmocka_unit_test(test_costly_json_is_not_parsed),
                cmocka_unit_test(test_output_drops_only_what_was_delivered),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
