/* outlet.c: see outlet.h. */
#include "api/native/outlet.h"

#include <inttypes.h>

#include "api/schema.h"
#include "lib/service/gate.h"
#include "lib/service/input.h"

#define PING_INTERVAL (15 * SEC)

void outlet_done(Outlet *outlet) {
        sse_done(&outlet->sse);
        if (outlet->socket.source)
                websocket_close(&outlet->socket);
        websocket_done(&outlet->socket);
}

void outlet_begin(Outlet *outlet) {
        if (!outlet_is_socket(outlet))
                sse_begin(&outlet->sse);
        outlet->ping_at = after(PING_INTERVAL);
}

void outlet_send(Outlet *outlet, const char *type, int64_t id, json_t *fields) {
        auto_json json_t *frame = json_merge(json_pack("{ss}", "type", type), fields);
        auto_buffer Buffer text = {};

        if (!outlet_is_socket(outlet))
                sse_send(&outlet->sse, type, id, TAKE_PTR(frame));
        else if (buffer_append_json(&text, frame) < 0)
                outlet->socket.is_broken = true;
        else
                websocket_send(&outlet->socket, buffer_data(&text), text.size);
}

void outlet_send_output(Outlet *outlet, const char *type, int64_t seq, const char *data, size_t size) {
        const char *prefix = FORMAT("{\"type\":\"%s\",\"seq\":%" PRId64 ",\"data_base64\":\"", type, seq);
        auto_buffer Buffer text = {};

        if (!outlet_is_socket(outlet))
                sse_send_bytes(&outlet->sse, type, seq, prefix, data, size, "\"}");
        else if (buffer_append_text(&text, prefix) < 0 || base64_encode(data, size, &text) < 0 ||
                 buffer_append_text(&text, "\"}") < 0)
                outlet->socket.is_broken = true;
        else
                websocket_send(&outlet->socket, buffer_data(&text), text.size);
}

void outlet_send_error(Outlet *outlet, const char *code, int error) {
        Fault *fault = &outlet->call->caller.fault;

        fault_ensure(fault, error);
        outlet_send(outlet, "error", SSE_NO_ID, fault_to_json(fault, code));
        *fault = (Fault) {};
}

bool outlet_congested(const Outlet *outlet) {
        return outlet_is_socket(outlet) ? websocket_congested(&outlet->socket)
                                        : http_stream_congested(outlet->call->http);
}

json_t *outlet_parse_frame(Outlet *outlet, const char *code) {
        const json_t *message = json_array_get(outlet->socket.inbox, 0);
        Fault *fault = &outlet->call->caller.fault;
        json_t *frame = NULL;

        if (!json_is_string(message))
                outlet_send_error(outlet, "binary_client_frames_not_supported",
                                  fail(fault, FAULT_INVALID, "send JSON in text frames"));
        else if (schema_parse("ClientFrame", json_string_value(message), json_string_length(message), &frame,
                              fault) < 0)
                outlet_send_error(outlet, code, -ENOMEM);
        return frame;
}

static int take_input(Outlet *outlet, const json_t *process, const json_t *frame) {
        const char *text = field_text_or(frame, "data_base64", "");
        Call *call = outlet->call;
        auto_buffer Buffer data = {};

        if (base64_decode(text, strlen(text), &data) < 0)
                return fail_field(&call->caller.fault, FAULT_INVALID, "data_base64",
                                  "data_base64 must be standard, padded base64");
        if (outlet->refusals == 0)
                outlet->input_id = uuid_new();
        return input_send(&call->caller, &call->sandbox, process, &outlet->input_id, &data);
}

static int act(Outlet *outlet, const json_t *frame) {
        Caller *caller = &outlet->call->caller;
        const Uuid *sandbox = &outlet->call->sandbox;
        const char *type = field_text(frame, "type");

        outlet->is_closing |= streq(type, "close");
        if (STR_IN_SET(type, "heartbeat", "close"))
                return 0;
        if (streq(type, "attach"))
                return fail(&caller->fault, FAULT_INVALID, "the socket is attached already");
        if (!outlet->process_id)
                return fail(&caller->fault, FAULT_PRECONDITION, "the session has no process");

        auto_json json_t *process = json_pack("{ss}", "process_id", outlet->process_id);
        if (streq(type, "input"))
                return take_input(outlet, process, frame);
        if (streq(type, "close_stdin"))
                return gate_ask(caller, sandbox, "input",
                                json_merge(TAKE_PTR(process), json_pack("{sb}", "close", true)), NULL);
        if (streq(type, "signal") && field(frame, "signal"))
                return gate_ask(caller, sandbox, "signal",
                                json_merge(TAKE_PTR(process), json_pick(frame, "signal")), NULL);
        if (streq(type, "resize") && field(frame, "cols") && field(frame, "rows"))
                return gate_ask(caller, sandbox, "input",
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
static bool serve_frame(Outlet *outlet) {
        auto_json json_t *frame = outlet_parse_frame(outlet, "invalid_request");
        const char *type = field_text(frame, "type");

        int r = frame ? act(outlet, frame) : 0;
        if (r == -EAGAIN) {
                outlet->wake_at = input_retry_time(outlet->refusals++);
                return false;
        }

        outlet->refusals = 0;
        if (r < 0)
                outlet_send_error(outlet, refusal_code(type, outlet->call->caller.fault.kind), r);
        else if (frame && !STR_IN_SET(type, "resize", "close"))
                outlet_send(outlet, streq(type, "input") ? "input_accepted" : "control_accepted", SSE_NO_ID,
                            json_pack("{sI}", "seq", (json_int_t) field_int(frame, "seq")));
        return true;
}

bool outlet_is_alive(Outlet *outlet) {
        WebSocket *socket = &outlet->socket;

        if (!outlet_is_socket(outlet)) {
                bool is_alive = sse_is_alive(&outlet->sse);

                outlet->wake_at = outlet->sse.heartbeat_at;
                return is_alive;
        }

        if (monotonic() >= outlet->ping_at) {
                outlet->ping_at = after(PING_INTERVAL);
                if (!websocket_congested(socket))
                        websocket_ping(socket);
        }
        if (outlet->refusals == 0 || monotonic() >= outlet->wake_at) {
                outlet->wake_at = outlet->ping_at;
                while (!outlet->is_closing && json_array_size(socket->inbox) > 0 && serve_frame(outlet))
                        json_array_remove(socket->inbox, 0);
        }
        if (outlet->is_closing) {
                outlet_send(outlet, "closed", SSE_NO_ID, json_pack("{ss}", "reason", "client_closed"));
                return false;
        }

        bool is_alive = websocket_pump(socket) && !(socket->is_broken && outlet->refusals > 0);
        socket->is_ready |= json_array_size(socket->inbox) > 0 && outlet->refusals == 0;
        return is_alive;
}
