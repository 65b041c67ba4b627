/* sse.c: writes events and keep-alive comments to a streamed reply. */
#include "api/native/sse.h"

#include <inttypes.h>

#include "api/native/routes.h"
#include "lib/service/guest/guest_call.h"

#define HEARTBEAT_INTERVAL (15 * SEC)

void sse_done(Sse *sse) {
        waiter_leave(&sse->entry);
}

bool sse_is_wanted(const Call *call) {
        const char *accept = http_header(call->http, "accept");
        return accept && strcasestr(accept, "text/event-stream");
}

int sse_last_event_id(Call *call, int64_t *ret) {
        const char *text = http_header(call->http, "last-event-id");

        *ret = 0;
        if (text && parse_decimal(text, INT64_MAX, ret) < 0)
                return fail_field(&call->caller.fault, FAULT_INVALID, "Last-Event-ID",
                                  "Last-Event-ID must be the id of an event: a whole number");
        return 0;
}

int sse_reserve(Sse *sse, Call *call, const char *sandbox) {
        sse->call = call;
        return stream_reserve(&call->caller, sandbox, &sse->entry);
}

void sse_begin(Sse *sse) {
        HttpRequest *http = sse->call->http;

        http_add_header(http, "Content-Type", "text/event-stream");
        http_add_header(http, "Cache-Control", "no-cache");
        request_add_timing(http);
        http_stream_begin(http, sse->call->route->status);
        sse->heartbeat_at = after(HEARTBEAT_INTERVAL);
}

static int open_event(Buffer *out, const char *event, int64_t id) {
        return buffer_append_text(out, id == SSE_NO_ID
                                               ? FORMAT("event: %s\ndata: ", event)
                                               : FORMAT("event: %s\nid: %" PRId64 "\ndata: ", event, id));
}

/* An event that cannot be written whole ends the stream, so that the client comes back for it. */
static void close_event(Sse *sse, size_t size_before, int result) {
        Buffer *out = http_stream_buffer(sse->call->http);

        if (sse->broken || result < 0 || buffer_append_text(out, "\n\n") < 0) {
                out->size = size_before;
                sse->broken = true;
        }
        http_stream_flush(sse->call->http);
}

void sse_send(Sse *sse, const char *event, int64_t id, json_t *data) {
        Buffer *out = http_stream_buffer(sse->call->http);
        auto_json json_t *owned = data;
        size_t size_before = out->size;

        int r = open_event(out, event, id);
        close_event(sse, size_before, r < 0 ? r : buffer_append_json(out, owned));
}

void sse_send_bytes(Sse *sse, const char *event, int64_t id, const char *prefix, const void *bytes,
                    size_t size, const char *suffix) {
        Buffer *out = http_stream_buffer(sse->call->http);
        size_t size_before = out->size;

        int r = open_event(out, event, id);
        if (r >= 0)
                r = buffer_append_text(out, prefix);
        if (r >= 0)
                r = base64_encode(bytes, size, out);
        close_event(sse, size_before, r < 0 ? r : buffer_append_text(out, suffix));
}

bool sse_is_alive(Sse *sse) {
        Buffer *out = http_stream_buffer(sse->call->http);

        if (monotonic() >= sse->heartbeat_at) {
                sse->heartbeat_at = after(HEARTBEAT_INTERVAL);
                if (out->size == 0)
                        close_event(sse, 0, buffer_append_text(out, ": keep-alive"));
        }
        return !sse->broken && !sse->call->caller.is_revoked && !http_client_gone(sse->call->http);
}

bool sse_await_change(Sse *sse, Waiter *watcher) {
        while (sse_is_alive(sse)) {
                if (watcher->signalled && !http_stream_congested(sse->call->http)) {
                        watcher->signalled = false;
                        return true;
                }
                (void) task_park(sse->heartbeat_at);
        }
        return false;
}

int sse_end(Sse *sse, int result) {
        Fault *fault = &sse->call->caller.fault;

        if (result < 0) {
                fault_ensure(fault, result);
                sse_send(sse, "error", SSE_NO_ID, fault_to_json(fault, fault_code(fault)));
        }
        return 0;
}
