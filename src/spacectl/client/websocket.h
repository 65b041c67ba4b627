/* websocket.h: a session's WebSocket, which carries JSON objects, through wslay. */
#pragma once

#include <poll.h>
#include <wslay/wslay.h>

#include "spacectl/client/api.h"

typedef struct WebSocket {
        Transfer transfer;
        wslay_event_context_ptr context;
        json_t *inbox;
        usec_t heard_at;
        bool may_have_more;
} WebSocket;

void websocket_done(WebSocket *socket);

/* It is open if the transfer's status is 101. The socket must stay where it is. */
int websocket_open(WebSocket *socket, const Origin *origin, const char *path, const Id *token);

/* Consumes the message. */
int websocket_queue(WebSocket *socket, json_t *message);

/* Sends what it can and fills the inbox, without waiting. False once the connection has ended, or
 * has been silent for too long. */
bool websocket_pump(WebSocket *socket);

/* What to wait for before the next pump, and for how many milliseconds at most. */
struct pollfd websocket_awaited(const WebSocket *socket);
int websocket_timeout(const WebSocket *socket);
