/* tunnel.h: passes bytes both ways until both sides have ended. */
#pragma once

#include "gateway/tcp/flow.h"

/* The state for masking what a server sends on a WebSocket. A secret may be split over frames, so the frames
 * are taken apart and made anew. */
typedef struct WebSocket {
        Mask *mask;
        Buffer input;
        uint64_t payload_left;
        uint8_t opcode; /* For the next frame that is sent. */
        bool is_final;
} WebSocket;

int websocket_feed(WebSocket *socket, const char *data, size_t size, Buffer *out);

/* A Pump. Its userdata is a WebSocket to mask, or NULL to pass the bytes on as they are. */
int tunnel_pump(Flow *flow, void *userdata);
