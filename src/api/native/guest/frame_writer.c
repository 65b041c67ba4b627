/* frame_writer.c: writes a session's frames in either form, and acts on the frames that a WebSocket's client
 * sends. */
#include "api/native/guest/frame_writer.h"

#include <inttypes.h>

#include "api/router/schema.h"
#include "lib/service/guest/control.h"
#include "lib/service/guest/execution.h"
#include "lib/service/guest/guest_call.h"
#include "lib/service/guest/input.h"
#include "lib/task/offload.h"

#define PING_INTERVAL (15 * SEC)

void frame_writer_done(FrameWriter *writer) {
        sse_done(&writer->sse);
        if (writer->socket.source)
                websocket_close(&writer->socket);
        websocket_done(&writer->socket);
}

void frame_writer_begin(FrameWriter *writer) {
        if (!frame_writer_is_socket(writer))
                sse_begin(&writer->sse);
        writer->ping_at = after(PING_INTERVAL);
}

void frame_writer_send(FrameWriter *writer, const char *type, int64_t id, json_t *fields) {
        auto_json json_t *frame = json_merge(json_pack("{ss}", "type", type), fields);
        auto_buffer Buffer text = {};

        if (!frame_writer_is_socket(writer))
                sse_send(&writer->sse, type, id, TAKE_PTR(frame));
        else if (buffer_append_json(&text, frame) < 0)
                writer->socket.is_broken = true;
        else
                websocket_send(&writer->socket, buffer_data(&text), text.size);
}

void frame_writer_send_output(FrameWriter *writer, const char *type, int64_t seq, const char *data,
                              size_t size) {
        const char *prefix = FORMAT("{\"type\":\"%s\",\"seq\":%" PRId64 ",\"data_base64\":\"", type, seq);
        auto_buffer Buffer text = {};

        if (!frame_writer_is_socket(writer))
                sse_send_bytes(&writer->sse, type, seq, prefix, data, size, "\"}");
        else if (buffer_append_text(&text, prefix) < 0 || base64_encode(data, size, &text) < 0 ||
                 buffer_append_text(&text, "\"}") < 0)
                writer->socket.is_broken = true;
        else
                websocket_send(&writer->socket, buffer_data(&text), text.size);
}

void frame_writer_send_error(FrameWriter *writer, const char *code, int error) {
        Fault *fault = &writer->call->caller.fault;

        fault_ensure(fault, error);
        const char *reason = fault_detail(fault, "reason");
        if (STR_IN_SET(reason, STALE_INSTANCE, STALE_ACTIVATION, PROCESS_NOT_STARTED, "seq_gap",
                       "seq_reused"))
                code = reason;
        frame_writer_send(writer, "error", SSE_NO_ID, fault_to_json(fault, code));
        *fault = (Fault) {};
}

bool frame_writer_congested(const FrameWriter *writer) {
        return frame_writer_is_socket(writer) ? websocket_congested(&writer->socket)
                                              : http_stream_congested(writer->call->http);
}

json_t *frame_writer_parse_frame(FrameWriter *writer, const char *schema, const char *code) {
        const json_t *message = json_array_get(writer->socket.inbox, 0);
        Fault *fault = &writer->call->caller.fault;
        json_t *frame = NULL;

        if (!json_is_string(message))
                frame_writer_send_error(writer, "binary_client_frames_not_supported",
                                        fail(fault, FAULT_INVALID, "send JSON in text frames"));
        else if (schema_parse(schema, json_string_value(message), json_string_length(message), &frame,
                              fault) < 0)
                frame_writer_send_error(writer, code, -ENOMEM);
        return frame;
}

static int take_input(FrameWriter *writer, const json_t *process, const json_t *frame) {
        const char *text = field_text_or(frame, "data_base64", "");
        Call *call = writer->call;
        auto_buffer Buffer data = {};

        if (offload_base64_decode(text, strlen(text), &data) < 0)
                return fail_field(&call->caller.fault, FAULT_INVALID, "data_base64",
                                  "data_base64 must be standard, padded base64");
        if (writer->refusals == 0)
                writer->input_id = uuid_new();
        return input_send(&call->caller, &call->sandbox, process, &writer->input_id, &data);
}

static int act(FrameWriter *writer, const json_t *frame) {
        Caller *caller = &writer->call->caller;
        const Uuid *sandbox = &writer->call->sandbox;
        const char *type = field_text(frame, "type");

        writer->is_closing |= streq(type, "close");
        if (STR_IN_SET(type, "heartbeat", "close"))
                return 0;
        if (streq(type, "attach"))
                return fail(&caller->fault, FAULT_INVALID, "the socket is attached already");
        if (!writer->process_id)
                return fail(&caller->fault, FAULT_PRECONDITION, "the session has no process");

        auto_json json_t *process = json_pack("{ss}", "process_id", writer->process_id);
        if (streq(type, "input"))
                return take_input(writer, process, frame);
        if (streq(type, "close_stdin"))
                return guest_ask(caller, sandbox, "input",
                                 json_merge(TAKE_PTR(process), json_pack("{sb}", "close", true)), NULL);
        if (streq(type, "signal") && field(frame, "signal"))
                return guest_ask(caller, sandbox, "signal",
                                 json_merge(TAKE_PTR(process), json_pick(frame, "signal")), NULL);
        if (streq(type, "resize") && field(frame, "cols") && field(frame, "rows"))
                return guest_ask(caller, sandbox, "input",
                                 json_merge(TAKE_PTR(process), json_pick(frame, "cols", "rows")), NULL);
        return fail(&caller->fault, FAULT_SHAPE, "%s needs %s", type,
                    streq(type, "signal") ? "signal" : "cols and rows");
}

static const char *refusal_code(const char *type, FaultKind kind) {
        if (streq(type, "attach"))
                return "already_attached";
        if (streq(type, "resize"))
                return kind == FAULT_PRECONDITION ? "resize_not_supported" : "invalid_resize";
        return kind == FAULT_PRECONDITION                     ? "input_not_supported"
               : kind == FAULT_INVALID || kind == FAULT_SHAPE ? "invalid_request"
                                                              : "backend_stream_error";
}

/* False if the frame must wait for the command to read. One that is refused does not end the stream. */
static bool serve_frame(FrameWriter *writer) {
        if (writer->has_had_its_request) {
                frame_writer_send_error(writer, "invalid_request",
                                        fail(&writer->call->caller.fault, FAULT_INVALID,
                                             "a socket carries one request; open another"));
                return true;
        }

        auto_json json_t *frame = frame_writer_parse_frame(writer, "ClientFrame", "invalid_request");
        const char *type = field_text(frame, "type");

        int r = frame ? act(writer, frame) : 0;
        if (r == -EAGAIN) {
                writer->wake_at = input_retry_time(writer->refusals++);
                return false;
        }

        writer->refusals = 0;
        if (r < 0)
                frame_writer_send_error(writer, refusal_code(type, writer->call->caller.fault.kind), r);
        else if (frame && !STR_IN_SET(type, "resize", "close"))
                frame_writer_send(writer, streq(type, "input") ? "input_accepted" : "control_accepted",
                                  SSE_NO_ID, json_pack("{sI}", "seq", (json_int_t) field_int(frame, "seq")));
        return true;
}

bool frame_writer_is_alive(FrameWriter *writer) {
        WebSocket *socket = &writer->socket;

        if (!frame_writer_is_socket(writer)) {
                bool is_alive = sse_is_alive(&writer->sse);

                writer->wake_at = writer->sse.heartbeat_at;
                return is_alive;
        }

        if (monotonic() >= writer->ping_at) {
                writer->ping_at = after(PING_INTERVAL);
                if (!websocket_congested(socket))
                        websocket_ping(socket);
        }
        if (writer->refusals == 0 || monotonic() >= writer->wake_at) {
                writer->wake_at = writer->ping_at;
                while (!writer->is_closing && json_array_size(socket->inbox) > 0 && serve_frame(writer))
                        json_array_remove(socket->inbox, 0);
        }
        if (writer->is_closing) {
                frame_writer_send(writer, "closed", SSE_NO_ID, json_pack("{ss}", "reason", "client_closed"));
                return false;
        }

        bool is_alive = websocket_pump(socket) && !(socket->is_broken && writer->refusals > 0);
        socket->is_ready |= json_array_size(socket->inbox) > 0 && writer->refusals == 0;
        return is_alive;
}
