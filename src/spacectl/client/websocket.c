/* websocket.c: joins wslay to a connection that has switched protocols. */
#include "spacectl/client/websocket.h"

#include <sys/random.h>

#include "lib/base/encoding.h"
#include "lib/base/text.h"
#include "spacectl/cli/report.h"
#include "spacectl/client/switch_protocol.h"

#define MESSAGE_MAX MIB
#define INBOX_MAX 16
#define SILENCE_MAX (50 * SEC) /* The node pings every 15 s. */

void websocket_done(WebSocket *socket) {
        if (socket->context)
                wslay_event_context_free(socket->context);
        json_decref(socket->inbox);
        transfer_done(&socket->transfer);
}

static ssize_t finish_io(WebSocket *socket, ssize_t count) {
        if (count > 0)
                return count;
        wslay_event_set_error(socket->context,
                              count == -EAGAIN ? WSLAY_ERR_WOULDBLOCK : WSLAY_ERR_CALLBACK_FAILURE);
        return -1;
}

static ssize_t on_receive(wslay_event_context_ptr, uint8_t *out, size_t max, int, void *userdata) {
        WebSocket *socket = userdata;

        socket->may_have_more = json_array_size(socket->inbox) >= INBOX_MAX;
        ssize_t count = socket->may_have_more ? -EAGAIN : switched_read(&socket->transfer, out, max);
        if (count > 0)
                socket->heard_at = monotonic();
        return finish_io(socket, count);
}

static ssize_t on_send(wslay_event_context_ptr, const uint8_t *data, size_t size, int, void *userdata) {
        WebSocket *socket = userdata;

        return finish_io(socket, switched_write(&socket->transfer, data, size));
}

static int on_mask(wslay_event_context_ptr, uint8_t *out, size_t size, void *) {
        return getrandom(out, size, 0) < 0 ? -1 : 0;
}

static void on_message(wslay_event_context_ptr, const struct wslay_event_on_msg_recv_arg *message,
                       void *userdata) {
        WebSocket *socket = userdata;

        if (message->opcode == WSLAY_TEXT_FRAME)
                json_array_append_new(socket->inbox,
                                      json_loadb((const char *) message->msg, message->msg_length, 0, NULL));
}

int websocket_open(WebSocket *socket, const Origin *origin, const char *path, const Id *token) {
        static const struct wslay_event_callbacks callbacks = { on_receive, on_send, on_mask,
                                                                .on_msg_recv_callback = on_message };
        auto_buffer Buffer key = {};
        uint8_t nonce[16];

        socket->inbox = json_array();
        if (on_mask(NULL, nonce, sizeof(nonce), NULL) < 0 || base64_encode(nonce, sizeof(nonce), &key) < 0 ||
            wslay_event_context_client_init(&socket->context, &callbacks, socket) != 0)
                return report_oom();
        wslay_event_config_set_max_recv_msg_length(socket->context, MESSAGE_MAX);

        int r = switch_protocol(
                &socket->transfer, origin, path, token,
                FORMAT("Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %.*s\r\n",
                       (int) key.size, buffer_data(&key)));
        socket->heard_at = monotonic();
        return r;
}

int websocket_queue(WebSocket *socket, json_t *message) {
        auto_json json_t *owned = message;
        auto_free char *text = json_dumps(owned, JSON_COMPACT);

        if (!text || wslay_event_queue_msg(socket->context, &(struct wslay_event_msg) {
                                                                    WSLAY_TEXT_FRAME, (const uint8_t *) text,
                                                                    strlen(text) }) == WSLAY_ERR_NOMEM)
                return report_oom();
        return 0;
}

bool websocket_pump(WebSocket *socket) {
        return wslay_event_recv(socket->context) == 0 && wslay_event_send(socket->context) == 0 &&
               wslay_event_want_read(socket->context) && monotonic() - socket->heard_at < SILENCE_MAX;
}

struct pollfd websocket_awaited(const WebSocket *socket) {
        return (struct pollfd) { switched_fd(&socket->transfer),
                                 POLLIN | (wslay_event_want_write(socket->context) ? POLLOUT : 0), 0 };
}

int websocket_timeout(const WebSocket *socket) {
        return socket->may_have_more ? 0 : (int) (SILENCE_MAX / MSEC);
}
