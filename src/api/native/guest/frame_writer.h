/* frame_writer.h: where a session's frames go: an event stream or a WebSocket. */
#pragma once

#include "api/native/sse.h"
#include "api/transfer/websocket.h"

typedef struct FrameWriter {
        Call *call;
        Sse sse;
        WebSocket socket;       /* In use if it has a context. */
        usec_t wake_at;         /* When frame_writer_is_alive() has something to do by itself. */
        const char *process_id; /* For the client's frames. NULL if the session has no process. */

        /* In process recovery. */
        bool has_had_its_request; /* Any further frame is refused. */
        bool only_follows;        /* The command is not to be started. */

        usec_t ping_at;
        Uuid input_id;
        unsigned refusals;
        bool is_closing;
} FrameWriter;

void frame_writer_done(FrameWriter *writer);
#define auto_frame_writer auto_cleanup(frame_writer_done)

static inline bool frame_writer_is_socket(const FrameWriter *writer) {
        return writer->socket.context;
}

/* From here on, a failure can be told only as a frame. */
void frame_writer_begin(FrameWriter *writer);

/* Consumes the fields. */
void frame_writer_send(FrameWriter *writer, const char *type, int64_t id, json_t *fields);
void frame_writer_send_output(FrameWriter *writer, const char *type, int64_t seq, const char *data,
                              size_t size);
/* Sends the caller's fault, and clears it. A refusal that a recovering client acts on has its reason for a
 * code. */
void frame_writer_send_error(FrameWriter *writer, const char *code, int error);

/* Keeps the connection going, and acts on the client's frames. False once the client has gone. */
bool frame_writer_is_alive(FrameWriter *writer);
bool frame_writer_congested(const FrameWriter *writer);

/* Checks the frame at the head of the inbox. If it is no good, it tells the client so and returns NULL. */
json_t *frame_writer_parse_frame(FrameWriter *writer, const char *schema, const char *code);
