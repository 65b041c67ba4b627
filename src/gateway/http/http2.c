/* http2.c: relays HTTP/2.
 *
 * The gateway is an nghttp2 server to the guest and an nghttp2 client to the real server. A Relay joins one
 * stream on each side, and has an exchange of its own, so every request is checked. nghttp2 validates the
 * fields and the lengths. A stream's window opens only as its bytes leave on the other side, which bounds
 * what is held here. */
#include "gateway/http/http.h"

#include <ctype.h>
#include <inttypes.h>
#include <nghttp2/nghttp2.h>

#include "gateway/http/exchange.h"
#include "lib/base/text.h"

#define STREAMS_MAX 128
#define QUEUED_FRAMES_MAX 1024 /* This bounds a peer that sends and does not read. */
#define GUEST_WINDOW (1 << 18)
#define SERVER_WINDOW (1 << 20) /* It is larger for the longer round trip. */
#define CONNECTION_WINDOW (1 << 26)
#define FRAME_HEADER_SIZE 9

typedef enum Side {
        GUEST,
        SERVER,
} Side;

/* What one side sends on a stream, on its way to the other. */
typedef struct Half {
        int32_t id; /* The stream's ID on that side, or 0 while it is not open. */
        Head head;  /* After the head has been sent, this holds the trailers. */
        Buffer body;
        size_t unacknowledged;
        bool is_sent, has_ended;
} Half;

typedef struct Relay {
        TAILQ_ENTRY(Relay) link;
        Half halves[2];
        Exchange exchange;
        bool is_head, is_refused;
} Relay;

typedef struct End {
        Http2 *http;
        Side side;
        nghttp2_session *session;
        Stream *stream;
        bool is_gone;
} End;

struct Http2 {
        Flow *flow;
        End ends[2];
        TAILQ_HEAD(, Relay) relays;
        size_t n_sent;   /* Streams that are open to the server. */
        bool has_held;   /* Some request is waiting, for its exchange or for the server. */
        bool wants_room; /* Some request is cleared, and waits for the server to take more. */
};

static End *other_end(const End *end) {
        return &end->http->ends[!end->side];
}

static Relay *relay_of(const End *end, int32_t id) {
        return nghttp2_session_get_stream_user_data(end->session, id);
}

static void relay_free(Http2 *http, Relay *relay) {
        TAILQ_REMOVE(&http->relays, relay, link);
        exchange_done(&relay->exchange);
        for (Side side = GUEST; side <= SERVER; side++) {
                buffer_done(&relay->halves[side].head);
                buffer_done(&relay->halves[side].body);
        }
        free(relay);
}

/* An array of nghttp2_nv, which borrows its texts. */
typedef Buffer Fields;

static int add_field(Fields *fields, Field each, uint8_t flags) {
        nghttp2_nv entry = { (uint8_t *) each.name, (uint8_t *) each.value, strlen(each.name),
                             strlen(each.value), flags };
        return buffer_append(fields, &entry, sizeof(entry));
}

#define FIELDS(fields) (const nghttp2_nv *) (fields).memory, (fields).size / sizeof(nghttp2_nv)

static int list_fields(const Head *head, const Exchange *filter, Fields *fields) {
        int r = 0;

        for_each_field(each, head)
                if (r >= 0 && !streq(each.name, "alt-svc") && !(filter && exchange_drops(filter, each.name)))
                        r = add_field(fields, each, NGHTTP2_NV_FLAG_NONE);
        return r;
}

static void reset(const End *end, const Relay *relay, uint32_t code) {
        if (relay->halves[end->side].id)
                (void) nghttp2_submit_rst_stream(end->session, NGHTTP2_FLAG_NONE, relay->halves[end->side].id,
                                                 code);
}

static nghttp2_ssize on_body_wanted(nghttp2_session *session, int32_t id, uint8_t *, size_t size,
                                    uint32_t *flags, nghttp2_data_source *source, void *userdata) {
        const Half *half = &((Relay *) source->ptr)->halves[other_end(userdata)->side];
        auto_buffer Fields trailers = {};

        size = MIN(size, half->body.size);
        *flags = NGHTTP2_DATA_FLAG_NO_COPY;
        if (size < half->body.size || !half->has_ended)
                return size > 0 ? (nghttp2_ssize) size : NGHTTP2_ERR_DEFERRED;

        *flags |= NGHTTP2_DATA_FLAG_EOF | (half->head.size > 0 ? NGHTTP2_DATA_FLAG_NO_END_STREAM : 0);
        if (half->head.size > 0 && (list_fields(&half->head, NULL, &trailers) < 0 ||
                                    nghttp2_submit_trailer(session, id, FIELDS(trailers)) < 0))
                return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
        return (nghttp2_ssize) size;
}

/* What the mask holds back is acknowledged too, so that it can never stall the window. */
static void acknowledge(const End *from, Half *half) {
        if (half->unacknowledged > half->body.size && half->id)
                (void) nghttp2_session_consume_stream(from->session, half->id,
                                                      half->unacknowledged - half->body.size);
        half->unacknowledged = MIN(half->unacknowledged, half->body.size);
}

static int on_send_body(nghttp2_session *, nghttp2_frame *, const uint8_t *header, size_t size,
                        nghttp2_data_source *source, void *userdata) {
        End *end = userdata;
        Half *half = &((Relay *) source->ptr)->halves[other_end(end)->side];

        if (stream_is_congested(end->stream))
                return NGHTTP2_ERR_WOULDBLOCK;
        if (size > half->body.size || stream_write(end->stream, header, FRAME_HEADER_SIZE) < 0 ||
            stream_write(end->stream, buffer_data(&half->body), size) < 0)
                return NGHTTP2_ERR_CALLBACK_FAILURE;

        buffer_consume(&half->body, size);
        acknowledge(other_end(end), half);
        return 0;
}

static nghttp2_ssize on_send(nghttp2_session *, const uint8_t *data, size_t size, int, void *userdata) {
        const End *end = userdata;

        if (stream_is_congested(end->stream))
                return NGHTTP2_ERR_WOULDBLOCK;
        return stream_write(end->stream, data, size) < 0 ? NGHTTP2_ERR_CALLBACK_FAILURE
                                                         : (nghttp2_ssize) size;
}

static int send_refusal(Http2 *http, Relay *relay) {
        const Refusal *refusal = &relay->exchange.refusal;
        Half *response = &relay->halves[SERVER];
        const Field own[] = {
                { ":status", FORMAT("%u", refusal->status) },
                { "content-type", "text/plain; charset=utf-8" },
                { RULE_HEADER, refusal->rule },
                { "retry-after", FORMAT("%" PRId64, refusal->retry_after) },
        };
        auto_buffer Fields fields = {};

        reset(&http->ends[SERVER], relay, NGHTTP2_CANCEL);
        buffer_done(&response->head);
        relay->is_refused = response->is_sent = response->has_ended = true;

        int r = relay->is_head ? 0 : refusal_format_body(refusal, &response->body);
        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(own) - (refusal->retry_after == 0); i++)
                r = add_field(&fields, own[i], NGHTTP2_NV_FLAG_NONE);
        return r < 0 ? r
                     : nghttp2_submit_response2(
                               http->ends[GUEST].session, relay->halves[GUEST].id, FIELDS(fields),
                               &(nghttp2_data_provider2) { { .ptr = relay }, on_body_wanted });
}

static bool has_body(const Half *half) {
        return !half->has_ended || half->body.size > 0;
}

static int send_request(Http2 *http, Relay *relay) {
        Half *request = &relay->halves[GUEST];
        auto_buffer Fields fields = {};
        Field added;

        /* Added fields are never indexed. Otherwise the size of a compressed frame would tell whether a guess
         * matched a secret. */
        int r = list_fields(&request->head, &relay->exchange, &fields);
        for (size_t i = 0; r >= 0 && (added = exchange_addition(&relay->exchange, i)).name; i++)
                r = add_field(&fields, added, NGHTTP2_NV_FLAG_NO_INDEX);
        if (r < 0)
                return r;

        int32_t id = nghttp2_submit_request2(
                http->ends[SERVER].session, NULL, FIELDS(fields),
                has_body(request) ? &(nghttp2_data_provider2) { { .ptr = relay }, on_body_wanted } : NULL,
                relay);
        exchange_note_sent(&relay->exchange);
        http->n_sent += id > 0;
        buffer_done(&request->head);
        request->is_sent = true;
        relay->halves[SERVER].id = MAX(id, 0);
        if (id < 0)
                reset(&http->ends[GUEST], relay, NGHTTP2_REFUSED_STREAM);
        return 0;
}

/* A request waits here and not in nghttp2's queue, where its secret would outlast a change of policy. */
static bool server_has_room(const Http2 *http) {
        const End *server = &http->ends[SERVER];

        return !stream_is_congested(server->stream) &&
               http->n_sent < nghttp2_session_get_remote_settings(server->session,
                                                                  NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
}

static int act_on_exchange(Http2 *http, Relay *relay) {
        if (relay->halves[GUEST].is_sent || relay->is_refused || relay->exchange.state == EXCHANGE_NEW)
                return 0;

        ExchangeState state = exchange_state(&relay->exchange);
        if (state == EXCHANGE_REFUSED)
                return send_refusal(http, relay);
        if (state == EXCHANGE_CLEARED && server_has_room(http))
                return send_request(http, relay);

        http->has_held = true;
        http->wants_room |= state == EXCHANGE_CLEARED;
        return 0;
}

/* Some clients leave even a GET's stream open, and end it with an empty frame. Where the rules ask whether
 * such a request has a body, it waits for the frame that tells. */
static bool awaits_body(const Http2 *http, const Half *request, const char *method) {
        const char *length = head_get(&request->head, "content-length", NULL);

        return http->flow->judges_requests && !request->has_ended && request->body.size == 0 &&
               method_is_safe(method) && (!length || streq(length, "0"));
}

static int take_request(Http2 *http, Relay *relay) {
        const Half *request = &relay->halves[GUEST];
        const Head *head = &request->head;
        size_t hosts;
        const char *method = head_get(head, ":method", NULL), *authority = head_get(head, ":authority", NULL),
                   *host = head_get(head, "host", &hosts);

        if (awaits_body(http, request, method))
                return 0;

        relay->is_head = streq(method, "HEAD");
        exchange_begin(&relay->exchange, http->flow, head,
                       (Request) { .method = method ?: "",
                                   .path = head_get(head, ":path", NULL),
                                   .has_body = has_body(request) },
                       hosts > 1   ? NULL
                       : authority ? authority
                                   : host,
                       authority ? host : NULL);
        return act_on_exchange(http, relay);
}

static int take_response(Http2 *http, Relay *relay, bool ends) {
        nghttp2_session *guest = http->ends[GUEST].session;
        Half *response = &relay->halves[SERVER];
        bool is_final = !startswith(head_get(&response->head, ":status", NULL), "1");
        int32_t id = relay->halves[GUEST].id;
        auto_buffer Fields fields = {};

        if (!exchange_screen_response(&relay->exchange, &response->head, is_final && !ends))
                return send_refusal(http, relay);

        int r = list_fields(&response->head, NULL, &fields);
        if (r >= 0)
                r = is_final ? nghttp2_submit_response2(
                                       guest, id, FIELDS(fields),
                                       ends ? NULL
                                            : &(nghttp2_data_provider2) { { .ptr = relay }, on_body_wanted })
                             : nghttp2_submit_headers(guest, NGHTTP2_FLAG_NONE, id, NULL, FIELDS(fields),
                                                      NULL);
        buffer_done(&response->head);
        response->is_sent = is_final;
        return r;
}

static int on_head_begin(nghttp2_session *session, const nghttp2_frame *frame, void *userdata) {
        const End *end = userdata;
        if (end->side != GUEST || frame->hd.type != NGHTTP2_HEADERS ||
            frame->headers.cat != NGHTTP2_HCAT_REQUEST)
                return 0;

        Relay *relay = calloc(1, sizeof(Relay));
        if (!relay)
                return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;

        relay->halves[GUEST].id = frame->hd.stream_id;
        TAILQ_INSERT_TAIL(&end->http->relays, relay, link);
        return nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, relay) < 0
                       ? NGHTTP2_ERR_CALLBACK_FAILURE
                       : 0;
}

/* A request's trailers are dropped: a server might merge them into the head that was checked. */
static int on_field(nghttp2_session *, const nghttp2_frame *frame, const uint8_t *name, size_t name_size,
                    const uint8_t *value, size_t value_size, uint8_t, void *userdata) {
        const End *end = userdata;
        Relay *relay = relay_of(end, frame->hd.stream_id);

        if (!relay || relay->is_refused || frame->hd.type != NGHTTP2_HEADERS ||
            (end->side == GUEST && frame->headers.cat != NGHTTP2_HCAT_REQUEST))
                return 0;

        /* Real peers put spaces around a value, though HTTP/2 forbids that. The other side may be strict. */
        for (; value_size > 0 && isblank(value[0]); value_size--)
                value++;
        while (value_size > 0 && isblank(value[value_size - 1]))
                value_size--;

        Head *head = &relay->halves[end->side].head;
        return head_add_part(head, name, name_size) < 0 || head_end_part(head) < 0 ||
                               head_add_part(head, value, value_size) < 0 || head_end_part(head) < 0
                       ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE
                       : 0;
}

static int add_body(const End *end, Relay *relay, const char *data, size_t size, bool is_last) {
        Half *half = &relay->halves[end->side];

        return end->side == SERVER && exchange_masks(&relay->exchange)
                       ? mask_feed(&relay->exchange.mask, data, size, is_last, &half->body)
                       : buffer_append(&half->body, data, size);
}

static int on_body(nghttp2_session *session, uint8_t, int32_t id, const uint8_t *data, size_t size,
                   void *userdata) {
        const End *end = userdata;
        Relay *relay = relay_of(end, id);

        if (!relay || relay->is_refused || (relay->halves[GUEST].is_sent && !relay->halves[!end->side].id))
                return nghttp2_session_consume(session, id, size) < 0 ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
        if (nghttp2_session_consume_connection(session, size) < 0 ||
            add_body(end, relay, (const char *) data, size, false) < 0)
                return NGHTTP2_ERR_CALLBACK_FAILURE;

        relay->halves[end->side].unacknowledged += size;
        acknowledge(end, &relay->halves[end->side]);
        return 0;
}

static int on_frame(nghttp2_session *, const nghttp2_frame *frame, void *userdata) {
        const End *end = userdata, *other = other_end(end);
        bool ends = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;

        if (frame->hd.type == NGHTTP2_GOAWAY && end->side == SERVER)
                (void) nghttp2_submit_goaway(other->session, NGHTTP2_FLAG_NONE,
                                             nghttp2_session_get_last_proc_stream_id(other->session),
                                             NGHTTP2_NO_ERROR, NULL, 0);

        Relay *relay = relay_of(end, frame->hd.stream_id);
        if (!relay || relay->is_refused || !relay->halves[GUEST].id ||
            (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
                return 0;

        Half *half = &relay->halves[end->side];
        int r = ends && exchange_masks(&relay->exchange) ? add_body(end, relay, "", 0, true) : 0;

        half->has_ended = ends;
        if (r >= 0 && end->side == GUEST && relay->exchange.state == EXCHANGE_NEW)
                r = take_request(end->http, relay);
        else if (r >= 0 && end->side == SERVER && frame->hd.type == NGHTTP2_HEADERS) {
                if (half->is_sent)
                        exchange_mask_fields(&relay->exchange, &half->head);
                else
                        r = take_response(end->http, relay, ends);
        }
        if (relay->halves[other->side].id)
                (void) nghttp2_session_resume_data(other->session, relay->halves[other->side].id);
        return r < 0 ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

/* When a response is complete while its request is still coming, this tells the guest to stop sending. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *userdata) {
        const End *end = userdata;

        if (end->side == GUEST && (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
            (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) &&
            nghttp2_session_get_stream_remote_close(session, frame->hd.stream_id) == 0) {
                const Relay *relay = relay_of(end, frame->hd.stream_id);
                if (relay && (relay->is_refused || !relay->halves[SERVER].id))
                        reset(end, relay, NGHTTP2_NO_ERROR);
        }
        return 0;
}

static int on_close(nghttp2_session *, int32_t id, uint32_t code, void *userdata) {
        const End *end = userdata, *other = other_end(end);
        Relay *relay = relay_of(end, id);
        if (!relay)
                return 0;

        relay->halves[end->side].id = 0;
        end->http->n_sent -= end->side == SERVER;
        if (!relay->halves[other->side].id)
                relay_free(end->http, relay);
        else if (end->side == GUEST) {
                /* After an early response, the end of the request may still be on its way. */
                if (code != NGHTTP2_NO_ERROR || !relay->halves[GUEST].has_ended ||
                    !relay->halves[SERVER].has_ended)
                        reset(other, relay, NGHTTP2_CANCEL);
        } else if (!relay->halves[SERVER].has_ended)
                reset(other, relay, code == NGHTTP2_NO_ERROR ? NGHTTP2_INTERNAL_ERROR : code);
        else if (nghttp2_session_get_stream_local_close(other->session, relay->halves[GUEST].id) > 0)
                reset(other, relay, NGHTTP2_NO_ERROR);
        return 0;
}

static int receive(End *end) {
        uint8_t piece[STREAM_PIECE];

        for (size_t turns = 0; turns < STREAM_BACKLOG_MAX / STREAM_PIECE; turns++) {
                bool is_behind = stream_is_congested(end->stream) &&
                                 nghttp2_session_get_outbound_queue_size(end->session) > QUEUED_FRAMES_MAX;
                ssize_t count =
                        end->is_gone || is_behind ? -EAGAIN : stream_read(end->stream, piece, sizeof(piece));
                if (count == -EAGAIN)
                        return PUMP_IDLE;
                end->is_gone =
                        count <= 0 || nghttp2_session_mem_recv2(end->session, piece, (size_t) count) < 0;
        }
        return PUMP_MORE;
}

/* With the server gone, the guest still gets the responses that arrived whole. */
static bool owes_guest(const Http2 *http) {
        const Relay *relay;

        TAILQ_FOREACH(relay, &http->relays, link)
                if (relay->halves[GUEST].id && relay->halves[SERVER].has_ended &&
                    nghttp2_session_get_stream_local_close(http->ends[GUEST].session,
                                                           relay->halves[GUEST].id) == 0)
                        return true;
        return false;
}

int http2_pump(Flow *, void *userdata) {
        Http2 *http = userdata;
        End *guest = &http->ends[GUEST], *server = &http->ends[SERVER];
        bool has_more = receive(server) == PUMP_MORE;
        Relay *relay;

        if (http->has_held) {
                http->has_held = http->wants_room = false;
                TAILQ_FOREACH(relay, &http->relays, link)
                        if (act_on_exchange(http, relay) < 0)
                                return -ENOMEM;
        }

        has_more |= receive(guest) == PUMP_MORE;

        /* Sending to one side opens windows on the other. */
        if (nghttp2_session_send(guest->session) < 0)
                return -EPROTO;
        server->is_gone = server->is_gone || nghttp2_session_send(server->session) < 0;
        if (nghttp2_session_send(guest->session) < 0)
                return -EPROTO;

        for (End *end = http->ends; end < http->ends + 2; end++)
                end->is_gone |=
                        !nghttp2_session_want_read(end->session) && !nghttp2_session_want_write(end->session);
        if (guest->is_gone || (server->is_gone && !owes_guest(http)))
                return PUMP_DONE;
        return has_more || (http->wants_room && server_has_room(http)) ? PUMP_MORE : PUMP_IDLE;
}

DEFINE_CLEANUP(nghttp2_session_callbacks *, nghttp2_session_callbacks_del)
DEFINE_CLEANUP(nghttp2_option *, nghttp2_option_del)

static bool open_end(Http2 *http, Side side, Stream *stream) {
        const nghttp2_settings_entry settings[] = {
                { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, side == GUEST ? GUEST_WINDOW : SERVER_WINDOW },
                { NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HEAD_SIZE_MAX },
                { side == GUEST ? NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS : NGHTTP2_SETTINGS_ENABLE_PUSH,
                  side == GUEST ? STREAMS_MAX : 0 },
        };
        auto_cleanup(nghttp2_session_callbacks_delp) nghttp2_session_callbacks *callbacks = NULL;
        auto_cleanup(nghttp2_option_delp) nghttp2_option *options = NULL;
        End *end = &http->ends[side];

        *end = (End) { .http = http, .side = side, .stream = stream };
        if (nghttp2_session_callbacks_new(&callbacks) < 0 || nghttp2_option_new(&options) < 0)
                return false;

        nghttp2_session_callbacks_set_send_callback2(callbacks, on_send);
        nghttp2_session_callbacks_set_send_data_callback(callbacks, on_send_body);
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_head_begin);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_body);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
        nghttp2_option_set_no_auto_window_update(options, true);
        nghttp2_option_set_no_closed_streams(options, true);
        nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, true);
        nghttp2_option_set_max_send_header_block_length(options, 4 * HEAD_SIZE_MAX);

        return (side == GUEST ? nghttp2_session_server_new2
                              : nghttp2_session_client_new2)(&end->session, callbacks, end, options) >= 0 &&
               nghttp2_submit_settings(end->session, NGHTTP2_FLAG_NONE, settings, ELEMENTSOF(settings)) >=
                       0 &&
               nghttp2_session_set_local_window_size(end->session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW) >=
                       0;
}

Http2 *http2_new(Flow *flow) {
        Http2 *http = calloc(1, sizeof(Http2));
        if (!http)
                return NULL;

        http->flow = flow;
        TAILQ_INIT(&http->relays);
        if (open_end(http, GUEST, &flow->guest) && open_end(http, SERVER, &flow->server))
                return http;

        http2_free(http);
        return NULL;
}

void http2_free(Http2 *http) {
        nghttp2_session_del(http->ends[GUEST].session);
        nghttp2_session_del(http->ends[SERVER].session);
        while (!TAILQ_EMPTY(&http->relays))
                relay_free(http, TAILQ_FIRST(&http->relays));
        free(http);
}
