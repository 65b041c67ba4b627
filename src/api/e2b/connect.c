/* connect.c: the envelopes, error codes, timeouts and keepalives of the Connect protocol.
 *
 * A unary call is plain JSON in both directions. In a stream, each message is in an envelope: a byte of
 * flags, a length of four bytes, and the JSON. A stream always has the status 200, and reports its outcome in
 * a last envelope that has FLAG_END. */
#include "api/e2b/connect.h"

#include <arpa/inet.h>

#include "api/router/schema.h"
#include "lib/base/text.h"
#include "lib/service/activity/admission.h"

#define ENVELOPE_HEADER_SIZE 5
#define FLAG_END 2
#define PING_SECONDS_DEFAULT 50

int connect_check_codec(Call *call) {
        const char *wanted =
                call->route->framing == FRAMING_UNARY ? "application/json" : "application/connect+json";

        if (!startswith(http_header(call->http, "content-type"), wanted))
                return fail(&call->caller.fault, FAULT_MEDIA_TYPE, "send this call as %s", wanted);
        return 0;
}

int connect_take_message(Call *call) {
        const char *data = buffer_data(&call->input);
        Fault *fault = &call->caller.fault;
        uint32_t size;

        if (call->input.size < ENVELOPE_HEADER_SIZE)
                return 0;
        memcpy(&size, data + 1, sizeof(size));
        size = ntohl(size);
        if (data[0] != 0 || size > CONNECT_MESSAGE_MAX)
                return fail(fault, FAULT_INVALID,
                            "an envelope must be uncompressed, and of at most %zu bytes",
                            CONNECT_MESSAGE_MAX);
        if (call->input.size - ENVELOPE_HEADER_SIZE < size)
                return 0;

        json_decref(TAKE_PTR(call->body));
        int r = schema_parse(call->route->request, data + ENVELOPE_HEADER_SIZE, size, &call->body, fault);
        buffer_consume(&call->input, ENVELOPE_HEADER_SIZE + size);
        return r < 0 ? r : 1;
}

usec_t connect_timeout(const Call *call) {
        int64_t milliseconds;

        if (parse_decimal(http_header(call->http, "connect-timeout-ms"), INT64_C(9999999999), &milliseconds) <
                    0 ||
            milliseconds == 0)
                return NEVER;
        return milliseconds * MSEC;
}

static void send_envelope(Call *call, char flags, json_t *message) {
        auto_json json_t *owned = message;
        auto_free char *text = json_dumps(owned, JSON_COMPACT);
        uint32_t size = htonl(text ? (uint32_t) strlen(text) : 0);

        if (!http_has_answered(call->http)) {
                http_add_header(call->http, "Content-Type", "application/connect+json");
                http_stream_begin(call->http, 200);
        }

        Buffer *out = http_stream_buffer(call->http);
        if (!text || buffer_append(out, &flags, 1) < 0 || buffer_append(out, &size, sizeof(size)) < 0 ||
            buffer_append_text(out, text) < 0)
                http_stream_abort(call->http);
        else
                http_stream_flush(call->http);
}

void connect_send(Call *call, json_t *message) {
        send_envelope(call, 0, message);
}

typedef struct Code {
        FaultKind kind;
        const char *reason, *name;
        unsigned status;
} Code;

static const Code *code_of(const Fault *fault) {
        /* clang-format off */
static const Code codes[] = {
{ FAULT_STALLED,      "deadline", "deadline_exceeded",   504 },
{ FAULT_CONFLICT,     "exists",   "already_exists",      409 },
{ FAULT_PRECONDITION, "no_space", "resource_exhausted",  429 },
{ FAULT_QUOTA, NO_ROOM_IN_RECORD, "resource_exhausted",  429 },
{ FAULT_CONFLICT,     NULL,       "failed_precondition", 400 },
{ FAULT_PRECONDITION, NULL,       "failed_precondition", 400 },
{ FAULT_INVALID,      NULL,       "invalid_argument",    400 },
{ FAULT_SHAPE,        NULL,       "invalid_argument",    400 },
{ FAULT_MEDIA_TYPE,   NULL,       "invalid_argument",    415 },
{ FAULT_TOO_LARGE,    NULL,       "resource_exhausted",  429 },
{ FAULT_RATE_LIMITED, NULL,       "resource_exhausted",  429 },
{ FAULT_UNAUTHORIZED, NULL,       "unauthenticated",     401 },
{ FAULT_FORBIDDEN,    NULL,       "permission_denied",   403 },
{ FAULT_NOT_FOUND,    NULL,       "not_found",           404 },
{ FAULT_INTERNAL,     NULL,       "internal",            500 },
{ FAULT_NONE,         NULL,       "unavailable",         503 },
};
        /* clang-format on */
        const Code *code = codes;

        while (code->kind != FAULT_NONE &&
               (code->kind != fault->kind ||
                (code->reason && !streq(code->reason, fault_detail(fault, "reason")))))
                code++;
        return code;
}

void connect_finish(Call *call, int result) {
        Fault *fault = &call->caller.fault;

        if (result >= 0) {
                if (call->route->framing != FRAMING_UNARY)
                        send_envelope(call, FLAG_END, json_object());
                return;
        }

        fault_ensure(fault, result);
        const Code *code = code_of(fault);
        auto_json json_t *error = json_pack("{ss ss}", "code", code->name, "message", fault->message);

        /* In E2B, a proxy in front of the sandbox says that it is gone. */
        if (fault->kind == FAULT_UPSTREAM && !http_has_answered(call->http))
                e2b_reply_fault(call->http, fault, result);
        else if (call->route->framing == FRAMING_UNARY)
                http_respond(call->http, code->status, error);
        else
                send_envelope(call, FLAG_END, json_pack("{sO}", "error", error));
}

static usec_t next_ping(const Call *call) {
        int64_t seconds = PING_SECONDS_DEFAULT;

        (void) parse_decimal(http_header(call->http, "keepalive-ping-interval"), 3600, &seconds);
        /* Python 2.21.1 also allows only that much silence, and would then raise its HTTP library's error,
         * not its own. */
        return after(MIN(MAX(seconds, 1) * SEC, MAX(connect_timeout(call) / 2, 50 * MSEC)));
}

Pulse pulse_begin(const Call *call, usec_t grace) {
        usec_t timeout = connect_timeout(call);

        return (Pulse) { timeout == NEVER ? NEVER : after(timeout + grace), next_ping(call) };
}

int connect_time_is_up(Call *call) {
        fault_set(&call->caller.fault, FAULT_STALLED, "the call's timeout has passed");
        fault_add_detail(&call->caller.fault, "reason", "deadline");
        return FAULTED;
}

int pulse_check(Pulse *pulse, Call *call) {
        if (http_client_gone(call->http))
                return -ECONNRESET;
        if (monotonic() >= pulse->deadline)
                return connect_time_is_up(call);
        if (monotonic() < pulse->ping_at)
                return 0;

        pulse->ping_at = next_ping(call);
        return !http_stream_congested(call->http);
}
