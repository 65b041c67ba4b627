/* test-http-workarounds.c: a test for each numbered section of lib/http/workarounds.c. Each fails without its
 * workaround, so they also show which ones a new libmicrohttpd has made needless. */
#include "tests/unit/api/http-fixture.h"

#define ADDRESS "192.0.2.1"
#define SMALL_CHUNK "10\r\n0123456789abcdef\r\n"

/* Takes one piece of a POST and falls behind. Any other request waits too, and so is suspended. */
static void read_slowly(HttpRequest *request) {
        int r = 1;

        for (bool is_first = true; r > 0; is_first = false) {
                auto_buffer Buffer piece = {};

                r = http_read_piece(request, &piece);
                if (is_first)
                        fixture_hold();
        }
        reply_with(request, 200, "read");
}

static void test_1_a_chunked_upload_that_outruns_its_reader_strands_nobody(void **) {
        fixture_serve(read_slowly);
        auto_client Client bystander = client_connect(ADDRESS), uploader = client_connect(ADDRESS);
        auto_buffer Buffer chunks = {};

        client_send(&bystander, GET("/"));
        RUN_UNTIL(seen.started == 1);
        client_send(&uploader, POST("/", CHUNKED) SMALL_CHUNK);
        fixture_run_until_idle();

        for (int i = 0; i < 50000; i++)
                assert_true(buffer_printf(&chunks, SMALL_CHUNK) >= 0);
        for (size_t sent = 1; sent > 0; fixture_run_until_idle()) {
                sent = client_send_some(&uploader, buffer_data(&chunks), chunks.size);
                buffer_consume(&chunks, sent);
        }
        assert_true(chunks.size > 0); /* The client is held back. */

        fixture_release();
        client_await(&bystander, "<read>");
        client_send(&uploader, buffer_data(&chunks));
        client_send(&uploader, "0\r\n\r\n");
        client_await(&uploader, "<read>");
}

/* The pause keeps a fast machine from filling the room for headers before the timeout. */
static bool trickle_until(Client *client, const char *answer) {
        if (client_has(client, answer))
                return true;

        usleep(10 * MSEC);
        assert_int_equal(client_send_some(client, "a", 1), 1);
        return false;
}

static void test_2_headers_that_trickle_get_an_answer(void **) {
        fixture_serve_impatiently(echo_body);
        auto_client Client client = client_connect(ADDRESS);

        client_send(&client, "GET / HTTP/1.1\r\nHost: test\r\nSlow: ");
        RUN_UNTIL(trickle_until(&client, "HTTP/1.1 408 "));
        client_await_close(&client);
}

static void wait_until_gone(HttpRequest *request) {
        while (!http_client_gone(request))
                (void) task_park(NEVER);
}

static void test_3_a_suspended_connection_can_be_closed(void **) {
        fixture_serve(wait_until_gone);
        auto_client Client client = client_connect(ADDRESS);

        client_send(&client, GET("/"));
        RUN_UNTIL(seen.started == 1);
        fixture_run_until_idle();

        const Server *server = seen.request->server;
        http_cut(seen.request);
        client_await_close(&client);
        RUN_UNTIL(seen.finished == 1 && server->n_connections == 0);
        assert_int_equal(client.received.size, 0);
}

static void stream_nothing(HttpRequest *request) {
        if (streq(http_path(request), "/stream"))
                http_stream_begin(request, 200);
        else
                http_watch_client(request);
        wait_until_gone(request);
}

static void test_4_a_quiet_handler_learns_that_its_client_has_left(void **) {
        static const char *const requests[] = { GET("/stream"), GET("/unanswered") };

        for (size_t i = 0; i < ELEMENTSOF(requests); i++) {
                fixture_serve(stream_nothing);
                Client client = client_connect(ADDRESS);

                client_send(&client, requests[i]);
                RUN_UNTIL(seen.started == 1);
                fixture_run_until_idle();
                assert_int_equal(seen.finished, 0);

                client_done(&client);
                RUN_UNTIL(seen.finished == 1);
        }
}

static void test_5_a_refusal_arrives_in_the_middle_of_a_body(void **) {
        fixture_serve(echo_body);
        auto_client Client client = client_connect(ADDRESS);

        client_send(&client, POST("/", CHUNKED) SMALL_CHUNK SMALL_CHUNK);
        client_await(&client, "HTTP/1.1 413 ");
        client_await(&client,
                     "Connection: close\r\nContent-Length: 9\r\nContent-Type: text/plain\r\n\r\n<refused>");

        /* The client can go on sending, so its kernel has no reason to drop the answer. */
        fixture_run_until_idle();
        client_send(&client, SMALL_CHUNK);
}

static void hold_then_echo(HttpRequest *request) {
        fixture_hold();
        echo_body(request);
}

static void test_6_the_end_of_a_refused_body_closes_the_connection(void **) {
        fixture_serve(hold_then_echo);
        auto_client Client client = client_connect(ADDRESS);

        client_send(&client, POST("/", CHUNKED) SMALL_CHUNK SMALL_CHUNK);
        RUN_UNTIL(seen.started == 1);
        const Server *server = seen.request->server;
        fixture_release();
        client_await(&client, "HTTP/1.1 413 ");

        client_send(&client, SMALL_CHUNK "0\r\n\r\n");
        fixture_run_until_idle();
        assert_int_equal(server->n_connections, 0);
}

static void echo_path(HttpRequest *request) {
        reply_with(request, 200,
                   FORMAT("%s %s", http_path(request) ?: "(invalid)", http_query(request, "q") ?: ""));
}

static void test_7_escapes_are_decoded_once_and_hide_nothing(void **) {
        static const char *const cases[][2] = {
                { GET("/a%20b?q=c%26d+e"), "</a b c&d e>" },
                { GET("/a%252fb?q=%2500"), "</a%2fb %00>" },
                { GET("/a%2Fb"), "<(invalid) >" },
                { GET("/a%00b"), "<(invalid) >" },
                { GET("/?q=name%00.txt"), "</ name\xff.txt>" },
        };

        fixture_serve(echo_path);
        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                auto_client Client client = client_connect(ADDRESS);

                client_send(&client, cases[i][0]);
                client_await(&client, cases[i][1]);
        }
}

#define PART(parameters, data) "--edge\r\nContent-Disposition: form-data; " parameters "\r\n\r\n" data "\r\n"

static void test_8_a_form_has_the_same_parts_wherever_it_is_cut(void **) {
        static const char form[] = PART("name=\"note\"", "") PART("name=\"file\"", "one")
                PART("name=\"file\"; filename=\"a\"", "two\r\n--ed")
                        PART("name=\"file\"; filename=\"a\"", "three") "--edge--\r\n";

        fixture_serve(echo_form);
        for (size_t cut = 1; cut < strlen(form); cut++) {
                auto_client Client client = client_connect(ADDRESS);

                client_send(&client, FORMAT(POST("/", "Content-Type: multipart/form-data; boundary=edge\r\n"
                                                      "Content-Length: %zu") "%.*s",
                                            strlen(form), (int) cut, form));
                fixture_run_until_idle();
                client_send(&client, form + cut);
                client_await(&client, ">");
                if (!client_has(&client, "<(note,)(file,)one(file,a)two\r\n--ed(file,a)three>"))
                        fail_msg("cut at %zu: %.*s", cut, (int) client.received.size,
                                 buffer_data(&client.received));
        }
}

static void test_9_a_target_that_is_far_too_long_gets_its_answer(void **) {
        fixture_serve(echo_body);
        auto_client Client client = client_connect(ADDRESS);
        auto_buffer Buffer head = {};

        /* It is more than the socket holds, so the client is still sending when the library gives up. */
        assert_true(buffer_printf(&head, GET("/%01000000d"), 0) >= 0);
        client_send(&client, buffer_data(&head));
        client_await(&client, "HTTP/1.1 414 ");
        client_await_close(&client);
        assert_int_equal(seen.started, 0);

        /* The server lingers until the client has closed too. */
        client_done(&client);
        fixture_run_until_idle();
}

static Task *crowd_tasks[CROWD_SIZE];
static size_t n_held_back;

static void answer_when_woken(HttpRequest *request) {
        http_admit(request, "organization");
        crowd_tasks[seen.started - 1] = task_current();
        while (!seen.may_go_on)
                (void) task_park(NEVER);

        reply_with(request, 200, "late");
        n_held_back += request->connection->suspended;
}

static void test_10_the_late_answers_of_a_crowd_are_resumed_together(void **) {
        Client clients[CROWD_SIZE];

        fixture_serve(answer_when_woken);
        for (int i = 0; i < CROWD_SIZE; i++) {
                clients[i] = client_connect(ADDRESS);
                client_send(&clients[i], GET("/"));
                RUN_UNTIL(seen.started == i + 1);
        }
        fixture_run_until_idle();
        usleep(30 * MSEC);

        seen.may_go_on = true;
        for (int i = 0; i < CROWD_SIZE; i++)
                task_wake(crowd_tasks[i]);
        for (int i = 0; i < CROWD_SIZE; i++)
                client_await(&clients[i], "<late>");
        assert_int_equal(n_held_back, CROWD_SIZE);
        for (int i = 0; i < CROWD_SIZE; i++)
                client_done(&clients[i]);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_1_a_chunked_upload_that_outruns_its_reader_strands_nobody),
                cmocka_unit_test(test_2_headers_that_trickle_get_an_answer),
                cmocka_unit_test(test_3_a_suspended_connection_can_be_closed),
                cmocka_unit_test(test_4_a_quiet_handler_learns_that_its_client_has_left),
                cmocka_unit_test(test_5_a_refusal_arrives_in_the_middle_of_a_body),
                cmocka_unit_test(test_6_the_end_of_a_refused_body_closes_the_connection),
                cmocka_unit_test(test_7_escapes_are_decoded_once_and_hide_nothing),
                cmocka_unit_test(test_8_a_form_has_the_same_parts_wherever_it_is_cut),
                cmocka_unit_test(test_9_a_target_that_is_far_too_long_gets_its_answer),
                cmocka_unit_test(test_10_the_late_answers_of_a_crowd_are_resumed_together),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
