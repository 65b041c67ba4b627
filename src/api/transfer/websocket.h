/* websocket.h: the server's side of a WebSocket, through wslay. Nothing here waits: the task is woken, and
 * finds is_ready set, when websocket_pump() has something to do. */
#pragma once

#include <wslay/wslay.h>

#include "lib/base/fault.h"
#include "lib/http/server.h"

typedef struct WebSocket {
        const HttpRequest *http;
        wslay_event_context_ptr context;
        sd_event_source *source;
        Task *task;
        Buffer early;
        json_t *inbox; /* Each message's text; null for a binary one. */
        size_t budget;
        bool is_ready, is_broken;
} WebSocket;

void websocket_done(WebSocket *socket);

/* Fails, with nothing answered, unless the request is a WebSocket's handshake. */
int websocket_check(const HttpRequest *http, Fault *fault);
int websocket_accept(WebSocket *socket, HttpRequest *http, const char *subprotocol);

/* Sends what it can, and reads if the inbox is empty. False once the client has gone. */
bool websocket_pump(WebSocket *socket);
void websocket_send(WebSocket *socket, const char *text, size_t size);
void websocket_ping(WebSocket *socket);
bool websocket_congested(const WebSocket *socket);

/* Sends the rest, and waits a little for the client to close too. */
void websocket_close(WebSocket *socket);
