/* http1.c: relays HTTP/1, one request at a time.
 *
 * The danger here is request smuggling: bytes that the gateway takes for a body and the server for another
 * request, which nobody would have checked. So the server never sees the guest's own framing. Each request is
 * parsed strictly by llhttp and written anew, and the next one is not parsed before the response has ended. A
 * WebSocket is the only protocol to which a connection may switch.
 *
 * llhttp refuses some of what real clients and servers send. So the method and the target of a request are
 * read by request_line.c, and the head of a response is tidied by response_head.c before llhttp sees it. */
#include "gateway/http/http.h"

#include <llhttp.h>

#include "gateway/http/exchange.h"
#include "gateway/http/request_line.h"
#include "gateway/http/response_head.h"
#include "gateway/tcp/tunnel.h"
#include "lib/base/text.h"

#define SWITCHING_PROTOCOLS 101
#define STEPS_PER_PUMP 16

typedef enum Phase {
        PHASE_HEAD,    /* A request's head is arriving. */
        PHASE_CHECKED, /* The head is complete, and waits for the exchange's decision. */
        PHASE_BODY,
        PHASE_SENT, /* The guest is not read until the response has ended. */
        PHASE_TUNNEL,
        PHASE_CLOSED,
} Phase;

typedef struct Message {
        llhttp_t parser;
        Head head; /* After the body, the trailers. */
        bool is_chunked;
} Message;

struct Http1 {
        Flow *flow;
        Phase phase;
        Message request, response;
        RequestLine line;
        ResponseHead arriving;
        Exchange exchange;
        Buffer unparsed, path, reason, masked;
        bool is_head, wants_websocket, closes, has_responded;
        uint64_t chunk_left; /* The bytes of a response's chunk that llhttp has not had yet. */
        bool has_cr;         /* The last byte of that response's framing was a CR. */
        int error;           /* Why a callback has stopped the parser. */
        WebSocket websocket;
};

static Message *message_of(llhttp_t *parser) {
        Http1 *http = parser->data;
        return parser == &http->request.parser ? &http->request : &http->response;
}

static void empty(Buffer *buffer) {
        buffer_consume(buffer, buffer->size);
}

static int result_of(llhttp_t *parser, int r) {
        if (r >= 0)
                return 0;

        ((Http1 *) parser->data)->error = r;
        return -1;
}

static int on_begin(llhttp_t *parser) {
        empty(&message_of(parser)->head);
        return 0;
}

static int on_reason(llhttp_t *parser, const char *data, size_t size) {
        return result_of(parser, head_add_part(&((Http1 *) parser->data)->reason, data, size));
}

static int on_part(llhttp_t *parser, const char *data, size_t size) {
        return result_of(parser, head_add_part(&message_of(parser)->head, data, size));
}

static int on_part_end(llhttp_t *parser) {
        Head *head = &message_of(parser)->head;

        while (head->size > 0 &&
               (buffer_data(head)[head->size - 1] == ' ' || buffer_data(head)[head->size - 1] == '\t'))
                head->size--;
        return result_of(parser, head_end_part(head));
}

static int write_all_of(Stream *stream, const char *const *texts) {
        int r = 0;

        for (; r >= 0 && *texts; texts++)
                r = stream_write_text(stream, *texts);
        return r;
}

#define WRITE(stream, ...) write_all_of((stream), (const char *const[]) { __VA_ARGS__, NULL })

static int write_field(Stream *stream, Field each) {
        return WRITE(stream, each.name, ": ", each.value, "\r\n");
}

static int write_body(Stream *stream, const Message *message, const char *data, size_t size) {
        if (size == 0 || !message->is_chunked)
                return stream_write(stream, data, size);

        int r = WRITE(stream, FORMAT("%zx\r\n", size));
        if (r >= 0)
                r = stream_write(stream, data, size);
        return r < 0 ? r : WRITE(stream, "\r\n");
}

/* Requests */

/* Splits a target in absolute form into its authority, which it returns, and its path. Returns NULL for any
 * other form. */
static const char *take_target(Http1 *http, char out[HOST_NAME_SIZE + 8], const char **ret_path) {
        const char *target = buffer_data(&http->line.target);

        *ret_path = target;
        if (strncasecmp(target, "http://", 7) != 0 && strncasecmp(target, "https://", 8) != 0)
                return NULL;

        const char *authority = strstr(target, "//") + 2;
        size_t length = strcspn(authority, "/?");
        const char *rest = authority + length;
        empty(&http->path);
        *ret_path = buffer_printf(&http->path, "%s%s", rest[0] == '/' ? "" : "/", rest) < 0
                            ? NULL
                            : buffer_data(&http->path);
        return text_format(out, HOST_NAME_SIZE + 8, "%.*s", (int) length, authority);
}

static int on_request_head(llhttp_t *parser) {
        Http1 *http = parser->data;
        const Head *head = &http->request.head;
        const char *method = http->line.method;
        bool has_body = (parser->flags & F_CHUNKED) || parser->content_length > 0;
        char absolute[HOST_NAME_SIZE + 8];
        size_t hosts, codings;
        const char *path;

        const char *host = head_get(head, "host", &hosts),
                   *coding = head_get(head, "transfer-encoding", &codings);
        const char *other = take_target(http, absolute, &path);

        http->request.is_chunked = parser->flags & F_CHUNKED;
        http->is_head = streq(method, "HEAD");
        http->wants_websocket = parser->upgrade && streq(method, "GET") && !has_body &&
                                same_token(head_get(head, "upgrade", NULL), "websocket");
        parser->upgrade = false;

        /* A server that expects no body with this method might take it for the next request. */
        http->closes = !llhttp_should_keep_alive(parser) || parser->http_minor == 0 ||
                       (has_body && !STR_IN_SET(method, "POST", "PUT", "PATCH"));

        http->phase = PHASE_CHECKED;
        if (parser->http_major != 1 || codings > 1 ||
            (coding &&
             (!same_token(coding, "chunked") || !http->request.is_chunked || parser->http_minor == 0)))
                exchange_refuse(&http->exchange, http->flow, 400, "well-formed HTTP",
                                "the request's length is ambiguous");
        else
                exchange_begin(&http->exchange, http->flow, head,
                               (Request) { .method = method,
                                           .path = path,
                                           .has_body = has_body || http->wants_websocket },
                               hosts == 1 ? host : NULL, other);
        if (!other)
                empty(&http->path);
        return HPE_PAUSED;
}

/* These fields are about framing or the connection, so the gateway writes its own. Some servers read an
 * underscore as a dash. */
static bool is_about_connection(const char *name) {
        return TOKEN_IN_SET(name, "connection", "keep-alive", "proxy-connection", "upgrade", "http2-settings",
                            "te", "trailer", "transfer-encoding", "transfer_encoding", "content-length",
                            "content_length");
}

static int send_request_head(Http1 *http) {
        const llhttp_t *parser = &http->request.parser;
        Stream *server = &http->flow->server;

        int r = WRITE(server, http->line.method, " ",
                      buffer_data(http->path.size > 0 ? &http->path : &http->line.target),
                      parser->http_minor == 0 ? " HTTP/1.0\r\n" : " HTTP/1.1\r\n");
        for_each_field(each, &http->request.head)
                if (r >= 0 && !is_about_connection(each.name) && !exchange_drops(&http->exchange, each.name))
                        r = write_field(server, each);

        Field added;
        for (size_t i = 0; r >= 0 && (added = exchange_addition(&http->exchange, i)).name; i++)
                r = write_field(server, added);
        if (r < 0)
                return r;

        exchange_note_sent(&http->exchange);
        http->phase = PHASE_BODY;
        return WRITE(server,
                     http->request.is_chunked ? "Transfer-Encoding: chunked\r\n"
                     : parser->flags & F_CONTENT_LENGTH
                             ? FORMAT("Content-Length: %ju\r\n", (uintmax_t) parser->content_length)
                             : "",
                     http->wants_websocket ? "Connection: Upgrade\r\nUpgrade: websocket\r\n"
                     : http->closes        ? "Connection: close\r\n"
                                           : "",
                     "\r\n");
}

static int on_request_body(llhttp_t *parser, const char *data, size_t size) {
        Http1 *http = parser->data;
        return result_of(parser, write_body(&http->flow->server, &http->request, data, size));
}

/* Trailers are dropped: a server might merge them into the head that was checked. */
static int on_request_end(llhttp_t *parser) {
        Http1 *http = parser->data;

        http->phase = PHASE_SENT;
        request_line_reset(&http->line);
        return http->request.is_chunked && result_of(parser, WRITE(&http->flow->server, "0\r\n\r\n")) < 0
                       ? -1
                       : HPE_PAUSED;
}

/* Once a response has begun, only a reset can tell the guest that it is not whole. */
static int send_refusal(Http1 *http) {
        http->phase = PHASE_CLOSED;
        stream_abort(&http->flow->server);
        return http->has_responded ? -EPROTO : refusal_send(&http->exchange.refusal, &http->flow->guest);
}

static int give_up(Http1 *http, unsigned status, const char *reason) {
        if (http->exchange.state != EXCHANGE_REFUSED)
                exchange_refuse(&http->exchange, http->flow, status, "well-formed HTTP", reason);
        return send_refusal(http);
}

/* Returns how many bytes the parser took before it paused, or -errno. */
static ssize_t execute(llhttp_t *parser, const char *data, size_t size) {
        llhttp_resume(parser);

        llhttp_errno_t error = llhttp_execute(parser, data, size);
        if (error == HPE_OK || error == HPE_PAUSED)
                return error == HPE_OK ? (ssize_t) size : llhttp_get_error_pos(parser) - data;
        return ((Http1 *) parser->data)->error ?: -EBADMSG;
}

static int parse_request(Http1 *http) {
        llhttp_t *parser = &http->request.parser;
        const char *data = buffer_data(&http->unparsed);
        bool has_line = http->line.is_whole;

        ssize_t used = has_line ? execute(parser, data, http->unparsed.size)
                                : request_line_feed(&http->line, parser, data, http->unparsed.size);
        if (used == -E2BIG)
                return give_up(http, 400, "the request's head is too large");
        if (used < 0)
                return give_up(
                        http, 400,
                        FORMAT("the request is malformed: %s",
                               has_line ? llhttp_get_error_reason(parser) : "Invalid method or target"));

        buffer_consume(&http->unparsed, (size_t) used);
        return 0;
}

/* Returns 1 if it read something, or 0. */
static int read_guest(Http1 *http) {
        char *room = buffer_reserve(&http->unparsed, STREAM_PIECE);
        ssize_t count = room ? stream_read(&http->flow->guest, room, STREAM_PIECE) : -ENOMEM;

        if (count > 0)
                http->unparsed.size += (size_t) count;
        else if (count == 0 && http->phase == PHASE_HEAD)
                http->phase = PHASE_CLOSED;
        else if (count == 0 && http->phase == PHASE_SENT && !http->flow->server.ends)
                stream_end(&http->flow->server, false); /* The server decides whether it still answers. */
        else if (count == 0 && http->phase != PHASE_SENT)
                return -ECONNRESET;
        return count == -EAGAIN ? 0 : (int) MIN(count, 1);
}

/* Returns 1 if the parser has something to go on with, or 0. */
static int advance_request(Http1 *http) {
        if (http->phase == PHASE_CHECKED) {
                ExchangeState state = exchange_state(&http->exchange);
                if (state != EXCHANGE_CLEARED)
                        return state == EXCHANGE_REFUSED ? send_refusal(http) : 0;

                int r = send_request_head(http);
                return r < 0 ? r : 1;
        }
        if (http->phase > PHASE_SENT || stream_is_congested(&http->flow->server))
                return 0;

        /* While a response is due, the guest is read only to learn whether it has gone. */
        int r = http->unparsed.size > 0 ? 1 : read_guest(http);
        return http->phase == PHASE_SENT ? MIN(r, 0) : r;
}

static int carry_requests(Http1 *http) {
        for (size_t turns = 0; turns < STEPS_PER_PUMP; turns++) {
                int r = advance_request(http);
                if (r <= 0)
                        return r < 0 ? r : PUMP_IDLE;

                r = parse_request(http);
                if (r < 0)
                        return r;
        }
        return PUMP_MORE;
}

/* Responses */

static int send_response_head(Http1 *http, bool is_final) {
        const llhttp_t *parser = &http->response.parser;
        Stream *guest = &http->flow->guest;
        unsigned status = parser->status_code;
        const char code[] = { (char) ('0' + status / 100 % 10), (char) ('0' + status / 10 % 10),
                              (char) ('0' + status % 10), ' ', '\0' };

        int r = WRITE(guest, "HTTP/1.1 ", code, buffer_data(&http->reason), "\r\n");
        for_each_field(each, &http->response.head)
                if (r >= 0 && !same_token(each.name, "alt-svc") &&
                    !(is_final && same_token(each.name, "connection")))
                        r = write_field(guest, each);

        empty(&http->response.head);
        empty(&http->reason);
        return r < 0 ? r : WRITE(guest, is_final && http->closes ? "Connection: close\r\n\r\n" : "\r\n");
}

static int on_response_head(llhttp_t *parser) {
        Http1 *http = parser->data;
        Message *response = &http->response;
        unsigned status = parser->status_code;
        bool is_final = status >= 200,
             has_body = is_final && !http->is_head && status != 204 && status != 304;

        if (status == SWITCHING_PROTOCOLS &&
            (!http->wants_websocket || !same_token(head_get(&response->head, "upgrade", NULL), "websocket")))
                return result_of(parser, -EPROTO);
        if (result_of(parser, head_end_part(&http->reason)) < 0 ||
            !exchange_screen_response(&http->exchange, &response->head, has_body))
                return -1;

        exchange_mask_fields(&http->exchange, &http->reason);
        response->is_chunked = has_body && (parser->flags & F_CHUNKED);
        parser->upgrade = false;
        if (!has_body)
                parser->flags |= F_SKIPBODY;
        if (is_final) {
                http->has_responded = true;
                http->closes |= !llhttp_should_keep_alive(parser);
        }
        return result_of(parser, send_response_head(http, is_final)) < 0 ? -1 : !has_body;
}

static int send_response_body(Http1 *http, const char *data, size_t size, bool is_last) {
        if (!exchange_masks(&http->exchange))
                return write_body(&http->flow->guest, &http->response, data, size);

        empty(&http->masked);
        int r = mask_feed(&http->exchange.mask, data, size, is_last, &http->masked);
        return r < 0 ? r
                     : write_body(&http->flow->guest, &http->response, buffer_data(&http->masked),
                                  http->masked.size);
}

static int on_response_body(llhttp_t *parser, const char *data, size_t size) {
        return result_of(parser, send_response_body(parser->data, data, size, false));
}

static int send_trailers(Http1 *http) {
        int r = WRITE(&http->flow->guest, "0\r\n");

        exchange_mask_fields(&http->exchange, &http->response.head);
        for_each_field(each, &http->response.head)
                if (r >= 0)
                        r = write_field(&http->flow->guest, each);
        return r < 0 ? r : WRITE(&http->flow->guest, "\r\n");
}

static int on_response_end(llhttp_t *parser) {
        Http1 *http = parser->data;

        if (parser->status_code == SWITCHING_PROTOCOLS) {
                http->phase = PHASE_TUNNEL;
                return HPE_PAUSED;
        }
        if (parser->status_code < 200)
                return 0;

        int r = send_response_body(http, "", 0, true);
        if (r >= 0 && http->response.is_chunked)
                r = send_trailers(http);

        /* A server that answers before the request has ended may not read the rest as a body. */
        http->phase = http->closes || http->phase != PHASE_SENT ? PHASE_CLOSED : PHASE_HEAD;
        http->has_responded = false;
        exchange_done(&http->exchange);
        return result_of(parser, r) < 0 ? -1 : HPE_PAUSED;
}

static int begin_tunnel(Http1 *http, const char *rest, size_t size) {
        int r = stream_write(&http->flow->server, buffer_data(&http->unparsed), http->unparsed.size);

        buffer_done(&http->unparsed);
        if (r < 0 || !exchange_masks(&http->exchange))
                return r < 0 ? r : stream_write(&http->flow->guest, rest, size);

        http->websocket.mask = &http->exchange.mask;
        empty(&http->masked);
        r = websocket_feed(&http->websocket, rest, size, &http->masked);
        return r < 0 ? r : stream_write(&http->flow->guest, buffer_data(&http->masked), http->masked.size);
}

static int end_of_server(Http1 *http) {
        Flow *flow = http->flow;
        bool is_expected = http->has_responded && llhttp_message_needs_eof(&http->response.parser);

        /* Clients retry when a kept-alive connection closes with no response, so that close is passed on as
         * it is. */
        if (is_expected)
                (void) llhttp_finish(&http->response.parser);
        http->phase = PHASE_CLOSED;
        stream_end(&flow->guest, !flow->server.at_eof);
        return 0;
}

/* Gives llhttp a response's head once that is whole. Returns how many bytes it took, or -errno. */
static ssize_t parse_response_head(Http1 *http, const char *data, size_t size) {
        ResponseHead *head = &http->arriving;

        ssize_t used = response_head_feed(head, data, size);
        if (used < 0 || !head->is_whole)
                return used;

        ssize_t r = execute(&http->response.parser, buffer_data(&head->text), head->text.size);
        response_head_reset(head);
        return r < 0 ? r : used;
}

static int on_chunk_size(llhttp_t *parser) {
        ((Http1 *) parser->data)->chunk_left = parser->content_length;
        return 0;
}

/* Gives llhttp the next piece of a chunked body, and adds the CR to a line of its framing that lacks one.
 * llhttp's own mode for such lines would take the first byte of a chunk for a part of the line before it. */
static ssize_t parse_chunked_body(Http1 *http, const char *data, size_t size) {
        llhttp_t *parser = &http->response.parser;

        if (http->chunk_left > 0) {
                size = MIN(size, http->chunk_left);
                http->chunk_left -= size;
                return execute(parser, data, size);
        }
        if (data[0] == '\n') {
                const char *line_end = http->has_cr ? "\n" : "\r\n";

                http->has_cr = false;
                return MIN(execute(parser, line_end, strlen(line_end)), 1);
        }

        const char *end = memchr(data, '\n', size) ?: data + size;
        http->has_cr = end[-1] == '\r';
        return execute(parser, data, (size_t) (end - data));
}

static int parse_response(Http1 *http, const char *data, size_t size) {
        llhttp_t *parser = &http->response.parser;

        while (size > 0 && (http->phase == PHASE_BODY || http->phase == PHASE_SENT)) {
                ssize_t used = !http->has_responded        ? parse_response_head(http, data, size)
                               : http->response.is_chunked ? parse_chunked_body(http, data, size)
                                                           : execute(parser, data, size);
                if (used == -E2BIG)
                        return give_up(http, 502, "the head of the server's answer is too large");
                if (used < 0)
                        return give_up(
                                http, 502,
                                FORMAT("the server's answer is malformed: %s",
                                       used == -ENOMSG ? "it is not HTTP" : llhttp_get_error_reason(parser)));
                data += used;
                size -= (size_t) used;
        }

        if (http->phase == PHASE_TUNNEL)
                return begin_tunnel(http, data, size);
        if (size > 0)
                http->phase = PHASE_CLOSED; /* The server sent more than one response. */
        return 0;
}

static int carry_responses(Http1 *http) {
        char piece[STREAM_PIECE];

        while (http->phase < PHASE_TUNNEL && !stream_is_congested(&http->flow->guest)) {
                ssize_t count = stream_read(&http->flow->server, piece, sizeof(piece));
                if (count == -EAGAIN)
                        break;
                if (count == 0 || http->phase < PHASE_BODY)
                        return end_of_server(http);

                int r = count < 0 ? (int) count : parse_response(http, piece, (size_t) count);
                if (r < 0)
                        return r;
        }
        return 0;
}

int http1_pump(Flow *flow, void *userdata) {
        Http1 *http = userdata;

        int r = carry_responses(http);
        if (r >= 0)
                r = carry_requests(http);
        if (r >= 0 && http->phase == PHASE_TUNNEL)
                return tunnel_pump(flow, http->websocket.mask ? &http->websocket : NULL);
        return r >= 0 && http->phase == PHASE_CLOSED ? PUMP_DONE : r;
}

#define COLLECTING                                                                                           \
        .on_message_begin = on_begin, .on_header_field = on_part, .on_header_field_complete = on_part_end,   \
        .on_header_value = on_part, .on_header_value_complete = on_part_end

Http1 *http1_new(Flow *flow) {
        static const llhttp_settings_t for_requests = {
                COLLECTING,
                .on_headers_complete = on_request_head,
                .on_body = on_request_body,
                .on_message_complete = on_request_end,
        };
        static const llhttp_settings_t for_responses = {
                COLLECTING,
                .on_status = on_reason,
                .on_headers_complete = on_response_head,
                .on_chunk_header = on_chunk_size,
                .on_body = on_response_body,
                .on_message_complete = on_response_end,
        };

        Http1 *http = calloc(1, sizeof(Http1));
        if (!http)
                return NULL;

        http->flow = flow;
        llhttp_init(&http->request.parser, HTTP_REQUEST, &for_requests);
        llhttp_init(&http->response.parser, HTTP_RESPONSE, &for_responses);

        /* The guest gets a body in the gateway's own framing, so this cannot make the two disagree. */
        llhttp_set_lenient_spaces_after_chunk_size(&http->response.parser, true);
        http->request.parser.data = http->response.parser.data = http;
        return http;
}

void http1_free(Http1 *http) {
        Buffer *buffers[] = { &http->line.target, &http->request.head,  &http->arriving.text,
                              &http->reason,      &http->response.head, &http->unparsed,
                              &http->path,        &http->masked,        &http->websocket.input };

        exchange_done(&http->exchange);
        for (size_t i = 0; i < ELEMENTSOF(buffers); i++)
                buffer_done(buffers[i]);
        free(http);
}
