/* exchange.c: the timer, the cancellation and the reply of an exchange. */
#include "api/mcp/exchange.h"

#define PROGRESS_INTERVAL (5 * SEC)
#define OVERDUE_TIME (CALL_TIME + 10 * SEC)

/* The legacy requests that are being served, by name. */
static WaitList cancellable;

/* Each client counts its IDs from the start, so only the session tells apart the clients that share a key. */
static int name_request(const Call *call, const json_t *id, Digest *ret) {
        const char *session = http_header(call->http, "mcp-session-id") ?: "";
        auto_json json_t *parts = json_pack("[ssO]", call->caller.principal.key.text,
                                            sha256_hex(session, strlen(session)).text, id);

        return parts ? sha256_of_json(parts, ret) : -EINVAL;
}

void exchange_cancel(const Exchange *exchange, const json_t *id) {
        Digest name;

        if (name_request(exchange->call, id, &name) >= 0)
                wait_list_signal(&cancellable, name.text);
}

/* Only in a modern revision does a client cancel by hanging up. */
bool message_is_cancelled(void *userdata) {
        const Message *message = userdata;
        const Exchange *exchange = message->exchange;

        return message->cancellation.signalled || exchange->is_overdue || exchange->call->caller.is_revoked ||
               (exchange->is_modern && http_client_gone(exchange->call->http));
}

json_t *tool_success(json_t *result) {
        auto_free char *text = json_dumps(result, JSON_COMPACT);

        return rpc_success(json_pack("{so s[{ss ss}] sb}", "structuredContent", result, "content", "type",
                                     "text", "text", text, "isError", false));
}

/* What a tool could not do is a result too, so that the model gets to read why. */
json_t *tool_failure(const Fault *fault) {
        return rpc_success(json_pack("{s[{ss ss++}] sb}", "content", "type", "text", "text",
                                     fault_code(fault), ": ", fault->message, "isError", true));
}

json_t *tool_overdue(void) {
        Fault fault;

        fault_set(&fault, FAULT_NOT_READY,
                  "the call ran out of time; look at what it has done before you try again");
        return tool_failure(&fault);
}

static void begin_stream(Exchange *exchange) {
        HttpRequest *http = exchange->call->http;

        if (exchange->is_streaming)
                return;

        http_add_header(http, "Content-Type", "text/event-stream");
        http_add_header(http, "Cache-Control", "no-cache");
        http_add_header(http, "X-Accel-Buffering", "no");
        http_stream_begin(http, 200);
        exchange->is_streaming = true;
}

static int send_event(Exchange *exchange, const json_t *message) {
        HttpRequest *http = exchange->call->http;
        auto_free char *text = json_dumps(message, JSON_COMPACT);

        begin_stream(exchange);
        int r = text ? buffer_printf(http_stream_buffer(http), "event: message\ndata: %s\n\n", text)
                     : -ENOMEM;
        http_stream_flush(http);
        return r;
}

static int on_progress_due(sd_event_source *timer, uint64_t, void *userdata) {
        Exchange *exchange = userdata;
        const Call *call = exchange->call;
        auto_json json_t *notification =
                json_pack("{ss ss s{sO sI}}", "jsonrpc", "2.0", "method", "notifications/progress", "params",
                          "progressToken", exchange->progress_token, "progress",
                          (json_int_t) ((monotonic() - call->trace.began) / SEC));

        if (!message_is_cancelled(exchange->messages) && !http_stream_congested(call->http))
                (void) send_event(exchange, notification);

        int r = sd_event_source_set_time(timer, (uint64_t) after(PROGRESS_INTERVAL));
        return r < 0 ? r : sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

static int on_overdue(sd_event_source *, uint64_t, void *userdata) {
        Exchange *exchange = userdata;

        for (Message *message = exchange->messages; message < exchange->messages + exchange->count; message++)
                if (!message->outcome && message_wants_response(message->json))
                        message->outcome = tool_overdue();

        /* The reply's end wakes the task, which then finds its call cancelled. */
        int r = exchange_answer(exchange, 200);
        exchange->is_overdue = true;
        return r;
}

static json_t *progress_token_of(const HttpRequest *http, const json_t *message) {
        json_t *token = field(field(field(message, "params"), "_meta"), "progressToken");

        if (!strcasestr(http_header(http, "accept") ?: "", "text/event-stream"))
                return NULL;
        return json_is_integer(token) || (json_is_string(token) && json_string_length(token) <= KIB) ? token
                                                                                                     : NULL;
}

int exchange_begin(Exchange *exchange, Call *call, json_t *body, bool is_modern) {
        json_t *token = progress_token_of(call->http, body);

        *exchange = (Exchange) { call,
                                 .is_batch = json_is_array(body),
                                 .is_modern = is_modern,
                                 .count = json_is_array(body) ? json_array_size(body) : 1,
                                 .deadline = after(token ? CALL_TIME_WITH_PROGRESS : CALL_TIME),
                                 .progress_token = token };

        /* All of a batch can be cancelled from the start, and so before its turn. */
        for (size_t i = 0; i < exchange->count; i++) {
                Message *message = &exchange->messages[i];

                *message =
                        (Message) { exchange, .json = exchange->is_batch ? json_array_get(body, i) : body };
                if (!is_modern && name_request(call, message_id(message->json), &message->name) >= 0)
                        waiter_join(&message->cancellation, &cancellable, message->name.text);
        }
        if (is_modern)
                http_watch_client(call->http);

        return sd_event_add_time(task_event(), &exchange->timer, CLOCK_MONOTONIC,
                                 (uint64_t) after(token ? PROGRESS_INTERVAL : OVERDUE_TIME), 0,
                                 token ? on_progress_due : on_overdue, exchange);
}

void exchange_done(Exchange *exchange) {
        sd_event_source_disable_unref(exchange->timer);
        for (size_t i = 0; i < exchange->count; i++) {
                waiter_leave(&exchange->messages[i].cancellation);
                json_decref(exchange->messages[i].outcome);
        }
}

static json_t *render_response(const Message *message) {
        if (message->exchange->is_modern)
                json_object_update_new(field(message->outcome, "result"),
                                       json_pack("{ss s{so}}", "resultType", "complete", "_meta",
                                                 "io.modelcontextprotocol/serverInfo", describe_server()));
        return rpc_response(message_id(message->json), json_incref(message->outcome));
}

int exchange_answer(Exchange *exchange, unsigned status) {
        auto_json json_t *responses = json_array();
        HttpRequest *http = exchange->call->http;
        bool has_request = false;

        if (exchange->is_overdue)
                return 0;

        /* The task parks while a large answer is written, and the timer must not begin another meanwhile. */
        (void) sd_event_source_set_enabled(exchange->timer, SD_EVENT_OFF);

        for (Message *message = exchange->messages; message < exchange->messages + exchange->count;
             message++) {
                has_request |= message_wants_response(message->json);
                if (message->outcome && !message->cancellation.signalled &&
                    json_array_append_new(responses, render_response(message)) < 0)
                        return -ENOMEM;
        }

        const json_t *reply = exchange->is_batch ? responses : json_array_get(responses, 0);
        if (json_array_size(responses) > 0)
                return exchange->is_streaming ? send_event(exchange, reply)
                                              : http_respond_within_budget(http, status, reply);

        /* A request that was cancelled gets no response, which only a stream can express. */
        if (has_request)
                begin_stream(exchange);
        else
                http_respond_text(http, 202, "text/plain", &(Buffer) {});
        return 0;
}
