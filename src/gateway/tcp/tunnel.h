/* tunnel.h: carries bytes both ways until both sides have ended. */
#pragma once

#include "gateway/tcp/flow.h"

/* What a server sends on a WebSocket, as it goes through a mask. A message may be split anywhere, so frames
 * are made anew. */
typedef struct WebSocket {
        Mask *mask;
        Buffer input;
        uint64_t payload_left;
        uint8_t opcode; /* For the next frame that is sent. */
        bool is_final;
} WebSocket;

int websocket_feed(WebSocket *socket, const char *data, size_t size, Buffer *out);

/* A Pump. Its userdata is a WebSocket, or NULL to change nothing. */
int tunnel_pump(Flow *flow, void *userdata);
