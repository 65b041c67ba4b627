/* test-switch-reply.c: how spacectl reads the reply to a request that asked to switch protocols. */
#include "spacectl/client/reply.h"
#include "tests/unit/unit.h"

#define SWITCHED "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"

static void expect(const char *text, size_t size, bool has_ended, int result, long status, const char *left) {
        auto_buffer Buffer received = {};
        long found = 0;

        assert_int_equal(buffer_append(&received, text, size), 0);
        assert_int_equal(reply_parse(&received, has_ended, &found), result);
        if (result <= 0) {
                assert_int_equal(received.size, size);
                return;
        }
        assert_int_equal(found, status);
        assert_string_equal(FORMAT("%.*s", (int) received.size, buffer_data(&received)), left);
}

static void test_a_reply_is_complete_only_with_its_last_byte(void **) {
        static const struct {
                const char *text, *body;
                long status;
        } replies[] = {
                { SWITCHED, "", 101 },
                { "HTTP/1.1 101 Switching Protocols\r\nUpgrade: tcp\r\n\r\n", "", 101 },
                { "HTTP/1.1 404 Not Found\r\nContent-Length: 2\r\n\r\n{}", "{}", 404 },
                { "HTTP/1.1 502 Bad Gateway\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n",
                  "{}", 502 },
        };

        for (size_t i = 0; i < ELEMENTSOF(replies); i++) {
                for (size_t size = 0; size < strlen(replies[i].text); size++)
                        expect(replies[i].text, size, true, 0, 0, NULL);
                expect(replies[i].text, strlen(replies[i].text), false, 1, replies[i].status,
                       replies[i].body);
        }
}

static void test_the_new_protocols_bytes_are_kept(void **) {
        static const char text[] = SWITCHED "\r\nHTTP/1.1 200 OK\r\n";

        expect(text, strlen(text), false, 1, 101, text + strlen(SWITCHED));
}

static void test_a_body_may_end_with_the_connection(void **) {
        static const char text[] = "HTTP/1.0 503 Unavailable\r\n\r\nlater";

        expect(text, strlen(text), false, 0, 0, NULL);
        expect(text, strlen(text), true, 1, 503, "later");
}

static void test_another_protocol_is_refused(void **) {
        expect("SSH-2.0\r\n", strlen("SSH-2.0\r\n"), false, -EBADMSG, 0, NULL);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_a_reply_is_complete_only_with_its_last_byte),
                cmocka_unit_test(test_the_new_protocols_bytes_are_kept),
                cmocka_unit_test(test_a_body_may_end_with_the_connection),
                cmocka_unit_test(test_another_protocol_is_refused),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
