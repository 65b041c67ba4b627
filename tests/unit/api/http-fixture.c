/* http-fixture.c: the server, the clients and the common handlers of the HTTP server's tests. */
#include "tests/unit/api/http-fixture.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "lib/base/peer.h"
#include "lib/base/uuid.h"

#define IDLE_TURNS_MAX 10000

Seen seen;
static struct sockaddr_un server_address;
static WaitQueue held;

static void run_handler(HttpRequest *request, void *userdata) {
        void (*handler)(HttpRequest *) = userdata;

        seen.started++;
        seen.request = request;
        handler(request);
        seen.request = NULL;
        seen.finished++;
}

static void serve(void (*handler)(HttpRequest *request), usec_t stall_timeout) {
        ServerLimits limits = { stall_timeout, TEST_ANONYMOUS_MAX, TEST_KEPT_ALIVE_MAX,
                                TEST_CONNECTIONS_MAX };
        int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

        /* The handlers of the last test end here, now that its clients have gone. */
        fixture_run_until_idle();
        seen = (Seen) {};

        server_address = (struct sockaddr_un) { .sun_family = AF_UNIX };
        text_format(server_address.sun_path + 1, sizeof(server_address.sun_path) - 1, "test %s",
                    uuid_new().text);
        assert_true(fd >= 0 && bind(fd, (struct sockaddr *) &server_address, sizeof(server_address)) == 0 &&
                    listen(fd, SOMAXCONN) == 0);
        assert_int_equal(http_serve_within(fd, &limits, run_handler, handler), 0);
}

void fixture_serve(void (*handler)(HttpRequest *request)) {
        serve(handler, HOUR);
}

void fixture_serve_impatiently(void (*handler)(HttpRequest *request)) {
        serve(handler, 200 * MSEC);
}

void fixture_hold(void) {
        while (!seen.may_go_on)
                (void) wait_queue_wait(&held, NEVER);
}

void fixture_release(void) {
        seen.may_go_on = true;
        wait_queue_wake(&held);
}

void fixture_turn(void) {
        assert_true(sd_event_run(task_event(), MSEC) >= 0);
}

void fixture_run_until_idle(void) {
        for (int turns = 0; sd_event_run(task_event(), 2 * MSEC) > 0; turns++)
                assert_true(turns < IDLE_TURNS_MAX);
}

Client client_connect(const char *address) {
        Client client = { .fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0) };
        Name name;

        text_set(name.text, "%s", address);
        assert_int_equal(peer_pass_on(client.fd, &name), 0);
        assert_true(client.fd >= 0 &&
                    connect(client.fd, (struct sockaddr *) &server_address, sizeof(server_address)) == 0);
        return client;
}

void client_done(Client *client) {
        fd_close(&client->fd);
        buffer_done(&client->received);
}

size_t client_send_some(Client *client, const char *data, size_t size) {
        ssize_t sent = send(client->fd, data, size, MSG_NOSIGNAL);

        assert_true(sent >= 0 || errno == EAGAIN);
        return (size_t) MAX(sent, 0);
}

void client_send(Client *client, const char *text) {
        RUN_UNTIL(*(text += client_send_some(client, text, strlen(text))) == '\0');
}

bool client_is_closed(Client *client) {
        ssize_t count;

        do
                count = buffer_read(&client->received, client->fd, 64 * KIB);
        while (count > 0);
        client->is_closed |= count != -EAGAIN;
        return client->is_closed;
}

bool client_has(Client *client, const char *text) {
        (void) client_is_closed(client);
        return memmem(buffer_data(&client->received), client->received.size, text, strlen(text));
}

void reply_with(HttpRequest *request, unsigned status, const char *text) {
        auto_buffer Buffer body = {};

        (void) buffer_printf(&body, "<%s>", text);
        http_respond_text(request, status, "text/plain", &body);
}

void echo_body(HttpRequest *request) {
        auto_buffer Buffer body = {};

        seen.result = http_stalled(request) ? -ETIMEDOUT : http_read_body(request, 16, &body);
        if (seen.result < 0)
                reply_with(request, seen.result == -EMSGSIZE ? 413 : 408, "refused");
        else
                reply_with(request, 200, FORMAT("%.*s", (int) body.size, buffer_data(&body)));
}

void echo_form(HttpRequest *request) {
        auto_json json_t *parts = json_array();
        auto_buffer Buffer text = {};

        for (int more = 1; more > 0 && seen.result >= 0;) {
                auto_buffer Buffer piece = {};

                more = http_read_piece(request, &piece);
                seen.result = more < 0 ? more : http_parse_form(request, more > 0 ? &piece : NULL, parts);
        }

        for_each_item(part, parts)
                if (json_is_string(part))
                        (void) buffer_printf(&text, "%s", json_string_value(part));
                else
                        (void) buffer_printf(&text, "(%s,%s)", field_text(part, "name"),
                                             field_text(part, "filename"));
        reply_with(request, seen.result < 0 ? 400 : 200, buffer_data(&text));
}
