/* http-fixture.h: a real HTTP server on an abstract Unix socket, and clients of it, all in the test's one
 * thread. A client that waits turns the event loop. Handlers are tasks, whose stacks cmocka cannot jump out
 * of, so they only record what they see. */
#pragma once

#include "lib/http/internal.h"
#include "tests/unit/unit.h"

#define TEST_ANONYMOUS_MAX 40
#define TEST_KEPT_ALIVE_MAX 4
#define TEST_CONNECTIONS_MAX 200

/* What handlers leave for the test to check. fixture_serve() clears it. */
typedef struct Seen {
        int started, finished; /* Handlers. */
        int result;
        HttpRequest *request; /* The latest one, while its handler runs. */
        bool may_go_on;       /* Set by fixture_release(). */
} Seen;
extern Seen seen;

/* Starts a new server, which the next clients connect to. Only the stall timeout differs between the two. */
void fixture_serve(void (*handler)(HttpRequest *request));
void fixture_serve_impatiently(void (*handler)(HttpRequest *request));

/* A handler waits in the first until the test calls the second. */
void fixture_hold(void);
void fixture_release(void);

void fixture_turn(void);
/* Turns the loop until it has nothing to do, and fails if that never happens. */
void fixture_run_until_idle(void);

#define RUN_UNTIL(condition)                                                                                 \
        for (usec_t deadline_ = after(20 * SEC); !(condition); fixture_turn())                               \
        assert_true(monotonic() < deadline_)

typedef struct Client {
        int fd;
        Buffer received;
        bool is_closed; /* By the server. */
} Client;

Client client_connect(const char *address);
void client_done(Client *client);
#define auto_client auto_cleanup(client_done)

void client_send(Client *client, const char *text);
/* Sends without waiting, until the socket is full. Returns how many bytes it took. */
size_t client_send_some(Client *client, const char *data, size_t size);
/* Reads what has arrived, and says whether all that was received so far holds the text. */
bool client_has(Client *client, const char *text);
bool client_is_closed(Client *client);

#define client_await(client, text) RUN_UNTIL(client_has((client), (text)))
#define client_await_close(client) RUN_UNTIL(client_is_closed(client))

#define GET(target) "GET " target " HTTP/1.1\r\nHost: test\r\n\r\n"
#define POST(target, headers) "POST " target " HTTP/1.1\r\nHost: test\r\n" headers "\r\n\r\n"
#define CHUNKED "Transfer-Encoding: chunked"

/* Handlers and their parts, for the tests of both files. */
void reply_with(HttpRequest *request, unsigned status, const char *text);
/* Echoes a body of up to 16 bytes in angle brackets. Answers 413 to a larger one, and 408 to a stall. */
void echo_body(HttpRequest *request);
/* Answers with "(name,filename)data" for each part of a form, all in angle brackets; or with 400. */
void echo_form(HttpRequest *request);
