/* outlet.h: where a session's frames go: an event stream or a WebSocket. */
#pragma once

#include "api/native/sse.h"
#include "api/websocket.h"

typedef struct Outlet {
        Call *call;
        Sse sse;
        WebSocket socket;       /* In use if it has a context. */
        usec_t wake_at;         /* When outlet_is_alive() has something to do by itself. */
        const char *process_id; /* For the client's frames. NULL if the session has no process. */

        usec_t ping_at;
        Uuid input_id;
        unsigned refusals;
        bool is_closing;
} Outlet;

void outlet_done(Outlet *outlet);
#define auto_outlet auto_cleanup(outlet_done)

static inline bool outlet_is_socket(const Outlet *outlet) {
        return outlet->socket.context;
}

/* From here on, a failure can be told only as a frame. */
void outlet_begin(Outlet *outlet);

/* Consumes the fields. */
void outlet_send(Outlet *outlet, const char *type, int64_t id, json_t *fields);
void outlet_send_output(Outlet *outlet, const char *type, int64_t seq, const char *data, size_t size);
/* Sends the caller's fault, and clears it. */
void outlet_send_error(Outlet *outlet, const char *code, int error);

/* Keeps the connection going, and acts on the client's frames. False once the client has gone. */
bool outlet_is_alive(Outlet *outlet);
bool outlet_congested(const Outlet *outlet);

/* Checks the frame at the head of the inbox. If it is no good, it tells the client so and returns NULL. */
json_t *outlet_parse_frame(Outlet *outlet, const char *code);
