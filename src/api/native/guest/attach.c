/* attach.c: a session over a WebSocket. A browser can set no header, so the token may come in the first
 * frame. */
#include "api/native/guest/frame_writer.h"
#include "api/native/guest/handlers.h"
#include "lib/service/activity/admission.h"
#include "lib/service/guest/session.h"

#define ATTACH_FRAME_TIMEOUT (5 * SEC)

int admit_to_session(Call *call, const char *token) {
        int r = session_authenticate(&call->caller, &call->id, token, &call->session);

        if (r >= 0)
                http_admit(call->http, organization_of(&call->caller));
        return r;
}

static int await_frame(FrameWriter *writer, const char *what) {
        WebSocket *socket = &writer->socket;

        for (usec_t deadline = after(ATTACH_FRAME_TIMEOUT); websocket_pump(socket);) {
                if (json_array_size(socket->inbox) > 0)
                        return 0;
                if (task_park(deadline) < 0) {
                        frame_writer_send_error(writer, "attach_deadline_exceeded",
                                                fail(&writer->call->caller.fault, FAULT_UNAUTHORIZED,
                                                     "send %s within 5 seconds", what));
                        break;
                }
        }
        return -ECONNRESET;
}

/* NULL once the client has been told what was wrong, or has gone. */
static json_t *take_frame(FrameWriter *writer, const char *what, const char *schema, const char *code) {
        json_t *frame = await_frame(writer, what) < 0 ? NULL : frame_writer_parse_frame(writer, schema, code);

        json_array_remove(writer->socket.inbox, 0);
        return frame;
}

/* Authenticates the socket by its first frame. A failure has been sent to the client when this returns. */
static int take_attach_frame(FrameWriter *writer, int64_t *position) {
        Call *call = writer->call;
        auto_json json_t *frame =
                take_frame(writer, "an attach frame", "ClientFrame", "attach_frame_invalid");

        if (!frame)
                return -ECONNRESET;

        *position = field_int_or(frame, "after", *position);
        bool attaches = field_is(frame, "type", "attach");
        int r = attaches ? admit_to_session(call, field_text_or(frame, "token", ""))
                         : fail(&call->caller.fault, FAULT_UNAUTHORIZED,
                                "the first frame must be an attach, with the token");
        if (r < 0)
                frame_writer_send_error(writer,
                                        !attaches      ? "attach_required"
                                        : r == FAULTED ? "invalid_token"
                                                       : "internal",
                                        r);
        return r;
}

static const char *error_code_of(const Fault *fault) {
        if (streq(fault_detail(fault, "reason"), NO_ROOM_IN_RECORD))
                return fault_code(fault);
        return fault->kind == FAULT_RATE_LIMITED ? "too_many_attached_streams"
               : fault->kind == FAULT_INVALID    ? "unsupported_session_kind"
                                                 : "backend_stream_error";
}

static const char *recovery_code_of(const Fault *fault) {
        const char *reason = fault_detail(fault, "reason");

        return streq(reason, "no_input")                            ? "input_not_supported"
               : streq(reason, "no_terminal")                       ? "resize_not_supported"
               : streq(reason, "input_full")                        ? "input_full"
               : IS_ONE_OF(fault->kind, FAULT_INVALID, FAULT_SHAPE) ? "invalid_request"
                                                                    : error_code_of(fault);
}

static void serve_recovery(FrameWriter *writer, int64_t position) {
        auto_json json_t *request = take_frame(writer, "a request", "RecoveryRequest", "invalid_request");

        int r = request ? recovery_serve(writer, request, position) : 0;
        if (r < 0)
                frame_writer_send_error(writer, recovery_code_of(&writer->call->caller.fault), r);
}

int handle_session_attach(Call *call) {
        const char *given = http_query(call->http, "after");
        Caller *caller = &call->caller;
        bool recovers = http_header_lists(call->http, "sec-websocket-protocol", RECOVERY_SUBPROTOCOL);
        Name token = attach_token_offered(call->http);
        auto_frame_writer FrameWriter writer = { .call = call };
        auto_waiter Waiter unproven = {};
        int64_t position = 0;

        int r = websocket_check(call->http, &caller->fault);
        if (r >= 0)
                r = sse_last_event_id(call, &position);
        if (r >= 0 && given && parse_decimal(given, INT64_MAX, &position) < 0)
                return fail_field(&caller->fault, FAULT_INVALID, "after",
                                  "after must be the seq of an output frame");
        if (r < 0)
                return r;

        r = call->session.row ? 0 : session_expect_token(caller, &call->id, &unproven);
        if (r >= 0)
                r = websocket_accept(&writer.socket, call->http,
                                     recovers        ? RECOVERY_SUBPROTOCOL
                                     : token.text[0] ? token.text
                                                     : NULL);
        if (r >= 0 && !call->session.row)
                r = take_attach_frame(&writer, &position);
        if (r < 0)
                return r;

        waiter_leave(&unproven);
        if (recovers) {
                serve_recovery(&writer, position);
                return 0;
        }

        r = stream_to_writer(&writer, &call->session, position, NULL);
        if (r < 0)
                frame_writer_send_error(&writer, error_code_of(&caller->fault), r);
        return 0;
}
