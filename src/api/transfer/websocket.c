/* websocket.c: the handshake, and wslay's callbacks on the socket that the HTTP server has handed over. */
#include "api/transfer/websocket.h"

#include <openssl/sha.h>
#include <sys/socket.h>

#include "lib/base/encoding.h"
#include "lib/base/text.h"

#define HANDSHAKE_GUID "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
#define MESSAGE_MAX MIB
#define READ_BUDGET (64 * KIB) /* For one turn. */
#define BACKLOG (64 * KIB)
#define CLOSE_TIMEOUT (30 * SEC)

void websocket_done(WebSocket *socket) {
        sd_event_source_disable_unref(socket->source);
        if (socket->context)
                wslay_event_context_free(socket->context);
        buffer_done(&socket->early);
        json_decref(socket->inbox);
}

int websocket_check(const HttpRequest *http, Fault *fault) {
        if (!http_header_lists(http, "connection", "upgrade") ||
            !http_header_lists(http, "upgrade", "websocket") ||
            !streq(http_header(http, "sec-websocket-version"), "13") ||
            !text_is_made_of(http_header(http, "sec-websocket-key"), LETTERS DIGITS "+/=", 24, 24))
                return fail(fault, FAULT_INVALID, "this route takes a WebSocket, of version 13");
        return 0;
}

static ssize_t finish_io(WebSocket *socket, ssize_t count) {
        if (count <= 0)
                wslay_event_set_error(socket->context, count < 0 && errno == EAGAIN
                                                               ? WSLAY_ERR_WOULDBLOCK
                                                               : WSLAY_ERR_CALLBACK_FAILURE);
        return count <= 0 ? -1 : count;
}

static ssize_t on_receive(wslay_event_context_ptr, uint8_t *out, size_t max, int, void *userdata) {
        WebSocket *socket = userdata;
        ssize_t count = (ssize_t) MIN(max, socket->early.size);

        if (count > 0) {
                memcpy(out, buffer_data(&socket->early), (size_t) count);
                buffer_consume(&socket->early, (size_t) count);
                return count;
        }

        errno = EAGAIN;
        count = socket->budget == 0 ? -1
                                    : recv(sd_event_source_get_io_fd(socket->source), out,
                                           MIN(max, socket->budget), MSG_DONTWAIT);
        socket->budget -= (size_t) MAX(count, 0);
        return finish_io(socket, count);
}

static ssize_t on_send(wslay_event_context_ptr, const uint8_t *data, size_t size, int flags, void *userdata) {
        WebSocket *socket = userdata;

        return finish_io(socket, send(sd_event_source_get_io_fd(socket->source), data, size,
                                      MSG_DONTWAIT | MSG_NOSIGNAL | (flags & WSLAY_MSG_MORE ? MSG_MORE : 0)));
}

static void on_message(wslay_event_context_ptr, const struct wslay_event_on_msg_recv_arg *message,
                       void *userdata) {
        WebSocket *socket = userdata;

        if (!wslay_is_ctrl_frame(message->opcode))
                socket->is_broken |=
                        json_array_append_new(
                                socket->inbox,
                                message->opcode == WSLAY_TEXT_FRAME
                                        ? json_stringn_nocheck(message->msg ? (const char *) message->msg
                                                                            : "",
                                                               message->msg_length)
                                        : json_null()) < 0;
}

static int on_ready(sd_event_source *, int, uint32_t events, void *userdata) {
        WebSocket *socket = userdata;

        socket->is_ready = true;
        socket->is_broken |= (events & EPOLLERR) != 0;
        task_wake(socket->task);
        return 0;
}

int websocket_accept(WebSocket *socket, HttpRequest *http, const char *subprotocol) {
        static const struct wslay_event_callbacks callbacks = { .recv_callback = on_receive,
                                                                .send_callback = on_send,
                                                                .on_msg_recv_callback = on_message };
        const char *challenge = FORMAT("%s" HANDSHAKE_GUID, http_header(http, "sec-websocket-key"));
        unsigned char digest[SHA_DIGEST_LENGTH];
        auto_buffer Buffer proof = {};

        *socket = (WebSocket) { .http = http, .task = task_current(), .inbox = json_array() };
        if (!SHA1((const unsigned char *) challenge, strlen(challenge), digest) ||
            base64_encode(digest, sizeof(digest), &proof) < 0 ||
            wslay_event_context_server_init(&socket->context, &callbacks, socket) != 0)
                return -ENOMEM;
        wslay_event_config_set_max_recv_msg_length(socket->context, MESSAGE_MAX);

        http_add_header(http, "Upgrade", "websocket");
        http_add_header(http, "Sec-WebSocket-Accept", FORMAT("%.*s", (int) proof.size, buffer_data(&proof)));
        if (subprotocol)
                http_add_header(http, "Sec-WebSocket-Protocol", subprotocol);

        int fd = http_upgrade(http, &socket->early);
        return fd < 0 ? fd : sd_event_add_io(task_event(), &socket->source, fd, 0, on_ready, socket);
}

bool websocket_congested(const WebSocket *socket) {
        return wslay_event_get_queued_msg_length(socket->context) +
                       KIB * wslay_event_get_queued_msg_count(socket->context) >
               BACKLOG;
}

/* Reading stops while a client takes no answers, or its pings would pile them up. */
static bool wants_input(const WebSocket *socket) {
        return json_array_size(socket->inbox) == 0 && wslay_event_want_read(socket->context) &&
               wslay_event_get_queued_msg_count(socket->context) < 4 * BACKLOG / KIB;
}

bool websocket_pump(WebSocket *socket) {
        if (http_is_cut(socket->http)) {
                json_array_clear(socket->inbox);
                socket->is_broken = true;
        }

        socket->is_ready = false;
        socket->budget = READ_BUDGET;
        if (!socket->is_broken && wants_input(socket))
                socket->is_broken |= wslay_event_recv(socket->context) != 0;
        if (!socket->is_broken && wslay_event_want_write(socket->context))
                socket->is_broken |= wslay_event_send(socket->context) != 0;

        uint32_t events = (wants_input(socket) ? EPOLLIN : 0) |
                          (wslay_event_want_write(socket->context) ? EPOLLOUT : 0);
        sd_event_source_set_io_events(socket->source, events);
        sd_event_source_set_enabled(socket->source,
                                    events && !socket->is_broken ? SD_EVENT_ONESHOT : SD_EVENT_OFF);

        /* What the client sent before it left must still be acted on. */
        return json_array_size(socket->inbox) > 0 ||
               (!socket->is_broken &&
                (wslay_event_want_read(socket->context) || wslay_event_want_write(socket->context)));
}

static void queue(WebSocket *socket, uint8_t opcode, const char *data, size_t size) {
        if (!socket->is_broken)
                socket->is_broken =
                        wslay_event_queue_msg(socket->context,
                                              &(struct wslay_event_msg) { opcode, (const uint8_t *) data,
                                                                          size }) == WSLAY_ERR_NOMEM;
}

void websocket_send(WebSocket *socket, const char *text, size_t size) {
        queue(socket, WSLAY_TEXT_FRAME, text, size);
}

void websocket_ping(WebSocket *socket) {
        queue(socket, WSLAY_PING, "", 0);
}

void websocket_close(WebSocket *socket) {
        usec_t deadline = after(CLOSE_TIMEOUT);

        do {
                json_array_clear(socket->inbox);
                /* wslay would send the close ahead of the queued messages, so those are sent first. */
                if (!websocket_pump(socket))
                        return;
                if (wslay_event_get_queued_msg_count(socket->context) == 0 &&
                    wslay_event_queue_close(socket->context, WSLAY_CODE_NORMAL_CLOSURE, NULL, 0) == 0)
                        socket->is_ready = true;
        } while (monotonic() < deadline &&
                 (socket->is_ready || json_array_size(socket->inbox) > 0 || task_park(deadline) >= 0));
}
