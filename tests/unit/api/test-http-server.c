/* test-http-server.c: the HTTP server alone: heads, bodies, forms, streams, upgrades, limits and crowds. */
#include "tests/unit/api/http-fixture.h"

#define ADDRESS "192.0.2.1"
#define OTHER_ADDRESS "192.0.2.2"
#define FORM_TYPE "Content-Type: multipart/form-data; boundary=edge\r\n"
#define PART_HEAD "--edge\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\n"

static void echo_head(HttpRequest *request) {
        const json_t *line = json_array_get(http_header_lines(request), 1);

        reply_with(request, 200,
                   FORMAT("%s %s %s %s %s=%s %s", http_peer(request), http_method(request),
                          http_target(request), http_path(request), line_name(line),
                          http_header(request, "x-mixed"), http_bearer_token(request)));
}

static void test_the_head_reaches_the_handler(void **) {
        fixture_serve(echo_head);
        auto_client Client client = client_connect(ADDRESS);

        client_send(&client,
                    "PUT /%61?b=c HTTP/1.1\r\nHost: test\r\nX-MiXed: d\r\nAuthorization: bearer  e\r\n\r\n");
        client_await(&client, "<" ADDRESS " PUT /%61?b=c /a X-MiXed=d e>");
}

static void test_headers_are_bounded(void **) {
        fixture_serve(echo_body);
        auto_client Client client = client_connect(ADDRESS);
        auto_buffer Buffer head = {};

        assert_true(buffer_printf(&head, "GET / HTTP/1.1\r\nHost: test\r\nLarge: %040000d\r\n\r\n", 0) >= 0);
        client_send(&client, buffer_data(&head));
        client_await(&client, "HTTP/1.1 431 ");
        assert_int_equal(seen.started, 0);
}

static void test_pipelined_requests_are_answered_in_order(void **) {
        fixture_serve(echo_body);
        auto_client Client client = client_connect(ADDRESS);

        client_send(&client, POST("/", "Content-Length: 3") "one" GET("/")
                                     POST("/", CHUNKED) "2\r\ntw\r\n1\r\no\r\n0\r\n\r\n");
        client_await(&client, "<two>");
        assert_true(client_has(&client, "<one>HTTP/1.1 200 ") && client_has(&client, "<>HTTP/1.1 200 "));
        assert_false(client_is_closed(&client));
}

static void test_a_body_may_be_as_large_as_its_limit_and_no_larger(void **) {
        fixture_serve(echo_body);
        auto_client Client client = client_connect(ADDRESS);

        client_send(&client, POST("/", "Content-Length: 16") "0123456789abcdef");
        client_await(&client, "<0123456789abcdef>");

        /* The declared length is enough: the client is not asked for the body. */
        client_send(&client, POST("/", "Content-Length: 17\r\nExpect: 100-continue"));
        client_await(&client, "HTTP/1.1 413 ");
        client_await_close(&client);
        assert_false(client_has(&client, "100 Continue"));
}

static void ignore_body(HttpRequest *request) {
        reply_with(request, 403, http_path(request));
}

static void test_an_unwanted_body_costs_its_connection_only_if_it_is_large(void **) {
        fixture_serve(ignore_body);
        auto_client Client client = client_connect(ADDRESS);

        client_send(&client, POST("/small", "Content-Length: 5") "12345");
        client_await(&client, "</small>");
        assert_false(client_has(&client, "Connection: close"));

        client_send(&client, POST("/large", "Content-Length: 3000000"));
        client_await(&client, "</large>");
        client_await_close(&client);
}

static void test_a_client_that_stalls_gets_an_answer(void **) {
        static const char *const beginnings[] = { "", "GET / HT", POST("/", "Content-Length: 5") "12",
                                                  GET("/") "GET /second HTTP/1.1\r\nHo" };
        Client clients[ELEMENTSOF(beginnings)];

        fixture_serve_impatiently(echo_body);
        for (size_t i = 0; i < ELEMENTSOF(clients); i++) {
                clients[i] = client_connect(ADDRESS);
                client_send(&clients[i], beginnings[i]);
        }
        for (size_t i = 0; i < ELEMENTSOF(clients); i++) {
                client_await(&clients[i], "HTTP/1.1 408 ");
                client_await_close(&clients[i]);
                client_done(&clients[i]);
        }
}

static void test_a_client_that_leaves_in_the_middle_of_a_body_ends_its_handler(void **) {
        void (*const handlers[])(HttpRequest *) = { echo_body, echo_form };

        for (size_t i = 0; i < ELEMENTSOF(handlers); i++) {
                fixture_serve(handlers[i]);
                Client client = client_connect(ADDRESS);

                client_send(&client, POST("/", FORM_TYPE CHUNKED) "8\r\n--edge\r\n\r\n");
                fixture_run_until_idle();
                client_done(&client);
                RUN_UNTIL(seen.finished == 1);
                assert_int_equal(seen.result, -ECONNRESET);
        }
}

static void test_a_form_must_be_whole(void **) {
        static const char *const cases[][2] = {
                { FORM_TYPE, PART_HEAD "no end" },
                { "Content-Type: multipart/form-data\r\n", PART_HEAD "no boundary\r\n--edge--\r\n" },
                { "Content-Type: text/plain\r\n", "no form" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                fixture_serve(echo_form);
                auto_client Client client = client_connect(ADDRESS);

                client_send(&client, FORMAT(POST("/", "%sContent-Length: %zu") "%s", cases[i][0],
                                            strlen(cases[i][1]), cases[i][1]));
                client_await(&client, "HTTP/1.1 400 ");
                assert_int_equal(seen.result, -EBADMSG);
        }
}

static void read_large_body(HttpRequest *request) {
        auto_buffer Buffer body = {};

        if (http_bearer_token(request))
                http_admit(request, "an organization");
        seen.result = http_read_body(request, GIB, &body);
        reply_with(request, seen.result < 0 ? 503 : 200, "read");
}

static void test_an_anonymous_client_can_hold_less_memory_than_an_organization(void **) {
        static const char *const heads[] = { POST("/", "Content-Length: 20971520"),
                                             POST("/",
                                                  "Content-Length: 20971520\r\nAuthorization: Bearer key") };
        static char block[64 * KIB];

        memset(block, 'a', sizeof(block));
        for (size_t i = 0; i < ELEMENTSOF(heads); i++) {
                fixture_serve(read_large_body);
                auto_client Client client = client_connect(ADDRESS);
                size_t left = 20 * MIB;

                client_send(&client, heads[i]);
                RUN_UNTIL(client_has(&client, "<read>") ||
                          (left -= client_send_some(&client, block, MIN(left, sizeof(block)))) == 0);
                client_await(&client, "<read>");
                assert_int_equal(seen.result, i == 0 ? -ENOBUFS : 0);
        }
}

static void stream_twice(HttpRequest *request) {
        http_stream_begin_sized(request, 200, http_query(request, "sized") ? 11 : -1);
        (void) buffer_append_text(http_stream_buffer(request), "first");
        http_stream_flush(request);
        fixture_hold();
        (void) buffer_append_text(http_stream_buffer(request), "second");
}

static void test_a_stream_arrives_as_it_is_written_and_ends_with_its_handler(void **) {
        fixture_serve(stream_twice);
        auto_client Client chunked = client_connect(ADDRESS), sized = client_connect(ADDRESS);

        client_send(&chunked, GET("/"));
        client_send(&sized, GET("/?sized=true"));
        client_await(&chunked, "5\r\nfirst\r\n");
        client_await(&sized, "Content-Length: 11\r\n\r\nfirst");

        fixture_release();
        client_await(&chunked, "6\r\nsecond\r\n0\r\n\r\n");
        client_await(&sized, "firstsecond");
}

static void stream_and_abort(HttpRequest *request) {
        http_stream_begin(request, 200);
        (void) buffer_append_text(http_stream_buffer(request), "so far");
        http_stream_abort(request);
}

static void test_an_aborted_stream_delivers_what_it_has_but_no_end(void **) {
        fixture_serve(stream_and_abort);
        auto_client Client client = client_connect(ADDRESS);

        client_send(&client, GET("/"));
        client_await_close(&client);
        assert_true(client_has(&client, "HTTP/1.1 200 ") && client_has(&client, "so far"));
        assert_false(client_has(&client, "0\r\n\r\n"));
}

#define FLOOD_BLOCKS 256

/* Counts the blocks that it has written in the result. */
static void flood(HttpRequest *request) {
        static const char block[16 * KIB];

        http_stream_begin(request, 200);
        while (seen.result < FLOOD_BLOCKS && http_stream_drain(request, NEVER) >= 0) {
                (void) buffer_append(http_stream_buffer(request), block, sizeof(block));
                seen.result++;
        }
}

static void test_a_client_that_does_not_read_holds_its_stream_back(void **) {
        fixture_serve(flood);
        auto_client Client client = client_connect(ADDRESS);

        client_send(&client, GET("/"));
        fixture_run_until_idle();
        assert_in_range(seen.result, 1, FLOOD_BLOCKS / 4);

        RUN_UNTIL(client_is_closed(&client) || seen.finished == 1);
        assert_int_equal(seen.result, FLOOD_BLOCKS);
}

static void upgrade_and_echo(HttpRequest *request) {
        auto_buffer Buffer data = {};

        http_add_header(request, "Upgrade", "echo");
        int fd = http_upgrade(request, &data);
        while (fd >= 0 && task_send(fd, &data, NEVER) >= 0)
                if (task_read(fd, &data, KIB, NEVER) < 0)
                        break;
}

static void test_an_upgrade_keeps_early_bytes_and_can_be_cut(void **) {
        fixture_serve(upgrade_and_echo);
        auto_client Client client = client_connect(ADDRESS);

        client_send(&client,
                    "GET / HTTP/1.1\r\nHost: test\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\nearly");
        client_await(&client, "\r\n\r\nearly");
        client_send(&client, " late");
        client_await(&client, "early late");

        http_cut(seen.request);
        client_await_close(&client);
        RUN_UNTIL(seen.finished == 1);
}

static void admit_bearers(HttpRequest *request) {
        if (http_bearer_token(request))
                http_admit(request, "an organization");
        reply_with(request, 200, http_path(request));
}

#define GET_WITH_KEY(target) "GET " target " HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer key\r\n\r\n"

static void test_a_crowd_loses_its_own_oldest_connections(void **) {
        fixture_serve(admit_bearers);
        auto_client Client neighbour = client_connect(ADDRESS), stranger = client_connect(OTHER_ADDRESS);
        Client crowd[TEST_ANONYMOUS_MAX + 10];

        client_send(&neighbour, GET_WITH_KEY("/before"));
        client_await(&neighbour, "</before>");
        for (size_t i = 0; i < ELEMENTSOF(crowd); i++) {
                crowd[i] = client_connect(ADDRESS);
                fixture_run_until_idle();
        }

        /* The stranger has one of the places, and the neighbour needs none. */
        for (size_t i = 0; i < ELEMENTSOF(crowd); i++)
                assert_int_equal(client_is_closed(&crowd[i]),
                                 i < ELEMENTSOF(crowd) - (TEST_ANONYMOUS_MAX - 1));
        client_send(&stranger, GET("/stranger"));
        client_await(&stranger, "</stranger>");
        client_send(&neighbour, GET_WITH_KEY("/after"));
        client_await(&neighbour, "</after>");
        assert_false(client_has(&stranger, "Connection: close") ||
                     client_has(&neighbour, "Connection: close"));

        /* One of the crowd is still answered, but cannot keep its connection. */
        Client *last = &crowd[ELEMENTSOF(crowd) - 1];
        client_send(last, GET("/crowd"));
        client_await_close(last);
        assert_true(client_has(last, "</crowd>") && client_has(last, "Connection: close"));

        for (size_t i = 0; i < ELEMENTSOF(crowd); i++)
                client_done(&crowd[i]);
}

static void report_anonymity(HttpRequest *request) {
        const char *verdict = task_anonymous_client() ? "anonymous" : "familiar";
        bool admits = streq(http_path(request), "/admit");

        if (admits)
                http_admit(request, "an organization");
        reply_with(request, admits ? 200 : 401, verdict);
}

static void test_a_credential_is_familiar_from_its_admission_to_its_refusal(void **) {
        static const char *const steps[][2] = {
                { "/admit", "<anonymous>" },
                { "/admit", "<familiar>" },
                { "/refuse", "<familiar>" },
                { "/admit", "<anonymous>" },
        };

        fixture_serve(report_anonymity);
        for (size_t i = 0; i < ELEMENTSOF(steps); i++) {
                auto_client Client client = client_connect(ADDRESS);

                client_send(&client,
                            FORMAT("GET %s HTTP/1.1\r\nHost: test\r\nX-API-Key: new\r\n\r\n", steps[i][0]));
                client_await(&client, steps[i][1]);
        }
}

/* The path names the organization. The answer is the party that the request began with. */
static void admit_by_path(HttpRequest *request) {
        const char *party = FORMAT("%s", task_party());

        http_admit(request, http_path(request) + 1);
        reply_with(request, 200, party);
}

static void test_a_familiar_credential_waits_with_its_organization(void **) {
        static const char *const parties[] = { "<anonymous>", "<acme>" };

        fixture_serve(admit_by_path);
        for (size_t i = 0; i < ELEMENTSOF(parties); i++) {
                auto_client Client client = client_connect(ADDRESS);

                client_send(&client, "GET /acme HTTP/1.1\r\nHost: test\r\nX-API-Key: acme's\r\n\r\n");
                client_await(&client, parties[i]);
        }
}

static void test_an_organization_that_fills_the_server_loses_its_own_connections(void **) {
        fixture_serve(admit_by_path);
        auto_client Client neighbour = client_connect(ADDRESS);
        Client crowd[TEST_CONNECTIONS_MAX + 10];
        size_t closed = 0;

        client_send(&neighbour, GET("/neighbour"));
        client_await(&neighbour, ">");
        for (size_t i = 0; i < ELEMENTSOF(crowd); i++) {
                crowd[i] = client_connect(ADDRESS);
                client_send(&crowd[i], GET("/crowd"));
                client_await(&crowd[i], ">");
        }

        auto_client Client newcomer = client_connect(ADDRESS);
        client_send(&newcomer, GET("/newcomer"));
        client_await(&newcomer, ">");
        assert_false(client_is_closed(&neighbour));

        for (size_t i = 0; i < ELEMENTSOF(crowd); i++) {
                closed += client_is_closed(&crowd[i]);
                client_done(&crowd[i]);
        }
        assert_in_range(closed, 10, ELEMENTSOF(crowd) / 2);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_the_head_reaches_the_handler),
                cmocka_unit_test(test_headers_are_bounded),
                cmocka_unit_test(test_pipelined_requests_are_answered_in_order),
                cmocka_unit_test(test_a_body_may_be_as_large_as_its_limit_and_no_larger),
                cmocka_unit_test(test_an_unwanted_body_costs_its_connection_only_if_it_is_large),
                cmocka_unit_test(test_a_client_that_stalls_gets_an_answer),
                cmocka_unit_test(test_a_client_that_leaves_in_the_middle_of_a_body_ends_its_handler),
                cmocka_unit_test(test_a_form_must_be_whole),
                cmocka_unit_test(test_an_anonymous_client_can_hold_less_memory_than_an_organization),
                cmocka_unit_test(test_a_stream_arrives_as_it_is_written_and_ends_with_its_handler),
                cmocka_unit_test(test_an_aborted_stream_delivers_what_it_has_but_no_end),
                cmocka_unit_test(test_a_client_that_does_not_read_holds_its_stream_back),
                cmocka_unit_test(test_an_upgrade_keeps_early_bytes_and_can_be_cut),
                cmocka_unit_test(test_a_crowd_loses_its_own_oldest_connections),
                cmocka_unit_test(test_a_credential_is_familiar_from_its_admission_to_its_refusal),
                cmocka_unit_test(test_a_familiar_credential_waits_with_its_organization),
                cmocka_unit_test(test_an_organization_that_fills_the_server_loses_its_own_connections),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
