/* test-http1.c: what the gateway's HTTP/1 relay passes on, with the test as both the guest and the server. */
#include "gateway/http/http.h"
#include "gateway/tcp/greeting.h"
#include "tests/fuzz/relay.h"
#include "tests/unit/unit.h"

#define GET "GET / HTTP/1.1\r\nHost: good.test\r\n\r\n"
#define PASSED_GET "GET / HTTP/1.1\r\nHost: good.test\r\naccept-encoding: identity\r\n\r\n"

typedef struct Heard {
        char by_server[512], by_guest[512];
} Heard;

static void send_in_pieces(Relayed *relayed, Http1 *http, const char *side, const char *text, size_t piece) {
        for (size_t at = 0; at < strlen(text); at += piece) {
                /* The relay's driver takes a lone dot for the end of a stream, so a dot brings its neighbour.
                 */
                bool is_lone_dot = piece == 1 && text[at] == '.';
                const char *input = FORMAT("%s%.*s~", side, (int) piece + is_lone_dot, text + at);

                at += is_lone_dot;
                relayed_run(relayed, http1_pump, http, (const uint8_t *) input, strlen(input));
        }
}

static Heard relay_in_pieces(const char *request, const char *response, size_t piece) {
        Relayed relayed;
        Heard heard;

        relayed_open(&relayed);
        Http1 *http = http1_new(&relayed.flow);
        send_in_pieces(&relayed, http, "", request, piece);

        const Buffer *sent = &relayed.flow.server.wire, *answered = &relayed.flow.guest.wire;
        text_set(heard.by_server, "%.*s", (int) sent->size, buffer_data(sent));
        send_in_pieces(&relayed, http, "<", response, piece);
        text_set(heard.by_guest, "%.*s", (int) answered->size, buffer_data(answered));

        http1_free(http);
        relayed_done(&relayed);
        return heard;
}

/* The outcome must not depend on how the bytes are split. */
static Heard relay(const char *request, const char *response) {
        Heard whole = relay_in_pieces(request, response, 400), split = relay_in_pieces(request, response, 1);

        assert_string_equal(whole.by_server, split.by_server);
        assert_string_equal(whole.by_guest, split.by_guest);
        return whole;
}

static void test_any_method_and_raw_utf8_pass(void **) {
        static const char *const lines[] = { "GET /caf\xc3\xa9?q=\xc3\xa0", "LIST /v1/keys",
                                             "VERSION-CONTROL /a" };

        for (size_t i = 0; i < ELEMENTSOF(lines); i++) {
                const char *request = FORMAT("%s HTTP/1.1\r\nHost: good.test\r\n\r\n", lines[i]);
                Greeting greeting = greeting_parse(request, strlen(request));
                Heard heard = relay(request, "");

                assert_true(greeting.kind == GREETING_HTTP && greeting.is_whole);
                assert_string_equal(greeting.name, "good.test");
                assert_non_null(startswith(heard.by_server, FORMAT("%s HTTP/1.1\r\n", lines[i])));
        }
}

static void test_malformed_request_lines_reach_no_server(void **) {
        static const char *const lines[] = {
                "get / HTTP/1.1",  "GET /a b HTTP/1.1", "GET /a\tb HTTP/1.1", "GET /a\rb HTTP/1.1", "GET /",
                " GET / HTTP/1.1", "GET a HTTP/1.1",    "GET / HTTP/2.0",     "GET / RTSP/1.0"
        };

        for (size_t i = 0; i < ELEMENTSOF(lines); i++) {
                Heard heard = relay(FORMAT("%s\r\nHost: good.test\r\n\r\n", lines[i]), "");

                assert_string_equal(heard.by_server, "");
                assert_non_null(startswith(heard.by_guest, "HTTP/1.1 400 "));
        }
}

static void test_other_protocols_are_known_at_once(void **) {
        static const char *const texts[] = { "SSH-2.0-x\r\n", "EHLO a.test\r\n", "GET key\r\n", "\x01",
                                             "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" };

        for (size_t i = 0; i < ELEMENTSOF(texts); i++) {
                Greeting greeting = greeting_parse(texts[i], strlen(texts[i]));

                assert_true(greeting.kind == GREETING_OTHER && greeting.is_whole);
        }
        assert_false(greeting_parse("GET /a", 6).is_whole);
}

static void test_untidy_responses_are_mended(void **) {
        static const char *const responses[] = {
                "HTTP/1.1 200 OK\nA: b c\nContent-Length: 2\n\nhi",
                "HTTP/1.1 200 OK\r\nA: b\r\n c\r\nContent-Length: 2\r\n\r\nhi",
                "HTTP/1.1 200 OK\r\nA : b c \r\nContent-Length\t: 2\r\n\r\nhi",
                "\r\nHTTP/1.1 200 OK\r\nA: b c\r\nContent-Length: 2\r\ncontent-length:  2 \r\n\r\nhi",
        };

        for (size_t i = 0; i < ELEMENTSOF(responses); i++) {
                Heard heard = relay(GET, responses[i]);

                assert_string_equal(heard.by_guest,
                                    "HTTP/1.1 200 OK\r\nA: b c\r\nContent-Length: 2\r\n\r\nhi");
        }

        Heard chunked = relay(GET, "HTTP/1.1 103 Hints\n\nHTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n"
                                   "2  \r\nhi\r\n2\n\n!\n0\n\n");
        assert_string_equal(chunked.by_guest,
                            "HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\n"
                            "Transfer-Encoding: chunked\r\n\r\n3\r\nhi\n\r\n1\r\n!\r\n0\r\n\r\n");
}

static void test_responses_of_doubtful_length_are_refused(void **) {
        static const char *const responses[] = {
                "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\n",
                "HTTP/1.1 200 OK\r\nContent-Length : 2\r\nTransfer-Encoding: chunked\r\n\r\n",
                "HTTP/1.1 200 OK\r\nA: b\x01\r\n\r\n",
                "SSH-2.0-x\r\n",
        };

        for (size_t i = 0; i < ELEMENTSOF(responses); i++) {
                Heard heard = relay(GET, responses[i]);

                assert_non_null(startswith(heard.by_guest, "HTTP/1.1 502 "));
        }
}

static void test_each_request_is_judged_and_loses_its_overrides(void **) {
        Heard heard =
                relay_in_pieces("GET / HTTP/1.1\r\nHost: good.test\r\nX_Original-URL: " DENIED_PATH "\r\n\r\n"
                                "GET http://good.test" DENIED_PATH "?key HTTP/1.1\r\nHost: good.test\r\n\r\n",
                                "HTTP/1.1 204 Done\r\n\r\n", 400);

        assert_string_equal(heard.by_server, PASSED_GET);
        assert_non_null(startswith(heard.by_guest, "HTTP/1.1 204 Done\r\n\r\nHTTP/1.1 403 "));
        assert_non_null(strstr(heard.by_guest, "GET /admin is not allowed (rule: deny good.test /admin/**)"));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_any_method_and_raw_utf8_pass),
                cmocka_unit_test(test_malformed_request_lines_reach_no_server),
                cmocka_unit_test(test_other_protocols_are_known_at_once),
                cmocka_unit_test(test_untidy_responses_are_mended),
                cmocka_unit_test(test_responses_of_doubtful_length_are_refused),
                cmocka_unit_test(test_each_request_is_judged_and_loses_its_overrides),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
