/* stream.c: carries one request of HTTP/2 to the server in HTTP/1.1, and its response back.
 *
 * Each side is held back while the other is slow: the client's window opens only as the server takes the
 * body, and the server is not read while the client is behind. The stream keeps its connection to the server
 * until the client has all of the response, so that the server's limits on connections bound what is held
 * here. */
#include "ingress/stream.h"

#include <poll.h>

#define HEAD_SIZE_MAX (64 * KIB) /* The server's own limit is lower, and its refusal says more. */
#define BACKLOG (64 * KIB)
#define ROUNDS_A_TURN 16

/* The usual window of 64 KiB would make an upload from far away slow. A stream gets a wider one once the
 * server has taken some of its body. */
#define WIDE_WINDOW (2 * MIB)
#define WIDE_AFTER (128 * KIB)
#define WIDE_STREAMS_MAX 32

/* How long the client has to take the rest of a response, and then to stop sending. */
#define DRAIN_TIMEOUT (2 * MINUTE)
#define LINGER_TIMEOUT (5 * SEC)

#define HOP_BY_HOP "connection, keep-alive, proxy-connection, transfer-encoding, upgrade"

Stream *stream_new(Http2 *http, int32_t id) {
        Stream *stream = malloc(sizeof(Stream));
        if (!stream)
                return NULL;

        *stream = (Stream) { .http = http, .id = id, .server = -EBADF };
        LIST_INSERT_HEAD(&http->streams, stream, link);
        return stream;
}

void stream_free(Stream *stream) {
        LIST_REMOVE(stream, link);
        fair_queue_leave(&stream->unattended);
        stream->http->connection->ingress->wide_streams -= stream->is_wide;
        fd_close(&stream->server);
        reply_done(&stream->reply);
        free(stream->method);
        free(stream->path);
        free(stream->authority);
        buffer_done(&stream->fields);
        buffer_done(&stream->cookies);
        buffer_done(&stream->upload);
        buffer_done(&stream->to_server);
        buffer_done(&stream->from_server);
        buffer_done(&stream->download);
        free(stream);
}

static int keep_first(char **text, const char *value) {
        *text = *text ?: strdup(value);
        return *text ? 0 : -ENOMEM;
}

/* The server's answer to "expect" would not reach the client, which goes on without it. */
int stream_add_field(Stream *stream, const char *name, const char *value) {
        if (stream->fields.size + stream->cookies.size + strlen(name) + strlen(value) > HEAD_SIZE_MAX)
                return -E2BIG;
        if (streq(name, ":method"))
                return keep_first(&stream->method, value);
        if (streq(name, ":path"))
                return keep_first(&stream->path, value);
        if (STR_IN_SET(name, ":authority", "host"))
                return keep_first(&stream->authority, value);
        if (streq(name, "cookie"))
                return buffer_printf(&stream->cookies, "%s%s", stream->cookies.size > 0 ? "; " : "", value);
        if (name[0] == ':' || STR_IN_SET(name, "te", "expect"))
                return 0;

        stream->has_length |= streq(name, "content-length");
        return buffer_printf(&stream->fields, "%s: %s\r\n", name, value);
}

static int write_head(Stream *stream) {
        Buffer *out = &stream->to_server;
        bool has_body = !stream->has_upload_ended || stream->upload.size > 0;

        /* Only CONNECT has no path. */
        if (!stream->path || !stream->authority)
                return -EBADMSG;

        stream->is_chunked = has_body && !stream->has_length;
        int r = buffer_printf(out, "%s %s HTTP/1.1\r\nhost: %s\r\n%s", stream->method, stream->path,
                              stream->authority, stream->is_chunked ? "transfer-encoding: chunked\r\n" : "");
        if (r >= 0 && stream->cookies.size > 0)
                r = buffer_printf(out, "cookie: %s\r\n", buffer_data(&stream->cookies));
        if (r >= 0)
                r = buffer_append(out, buffer_data(&stream->fields), stream->fields.size);

        buffer_done(&stream->fields);
        buffer_done(&stream->cookies);
        return r < 0 ? r : buffer_append_text(out, "\r\n");
}

/* Empties the upload, and lets the client send as much again. */
static void acknowledge_upload(Stream *stream) {
        if (stream->upload.size == 0)
                return;

        (void) nghttp2_session_consume_stream(stream->http->session, stream->id, stream->upload.size);
        stream->uploaded += stream->upload.size;
        buffer_consume(&stream->upload, stream->upload.size);
        task_wake(stream->http->task);
}

static void widen_window(Stream *stream) {
        Ingress *ingress = stream->http->connection->ingress;

        if (stream->is_wide || stream->uploaded < WIDE_AFTER ||
            ingress->wide_streams >= WIDE_STREAMS_MAX / ingress->n_processes)
                return;

        stream->is_wide = true;
        ingress->wide_streams++;
        (void) nghttp2_session_set_local_window_size(stream->http->session, NGHTTP2_FLAG_NONE, stream->id,
                                                     WIDE_WINDOW);
}

static int frame_upload(Stream *stream) {
        Buffer *out = &stream->to_server;
        bool is_chunk = stream->is_chunked && stream->upload.size > 0;

        int r = is_chunk ? buffer_printf(out, "%zx\r\n", stream->upload.size) : 0;
        if (r >= 0)
                r = buffer_append(out, buffer_data(&stream->upload), stream->upload.size);
        if (r >= 0 && is_chunk)
                r = buffer_append_text(out, "\r\n");
        if (r >= 0 && stream->is_chunked && stream->has_upload_ended)
                r = buffer_append_text(out, "0\r\n\r\n");

        stream->is_request_whole = stream->has_upload_ended;
        acknowledge_upload(stream);
        widen_window(stream);
        return r;
}

/* Returns the events to wait for. A server that reads no more may have answered all the same. */
static int send_request(Stream *stream) {
        for (;;) {
                int r = stream->is_unheard ? -EPIPE : buffer_send(&stream->to_server, stream->server);
                if (r == -EAGAIN)
                        return EPOLLOUT;
                if (r < 0) {
                        stream->is_unheard = true;
                        acknowledge_upload(stream);
                        return 0;
                }
                if (stream->is_request_whole || (stream->upload.size == 0 && !stream->has_upload_ended))
                        return 0;

                r = frame_upload(stream);
                if (r < 0)
                        return r;
        }
}

static nghttp2_ssize on_download_wanted(nghttp2_session *, int32_t, uint8_t *out, size_t max, uint32_t *flags,
                                        nghttp2_data_source *source, void *) {
        Stream *stream = source->ptr;
        size_t size = MIN(max, stream->download.size);
        bool is_last = size == stream->download.size && stream->reply.is_complete;

        if (size == 0 && !is_last)
                return NGHTTP2_ERR_DEFERRED;
        if (is_last)
                *flags |= NGHTTP2_DATA_FLAG_EOF;
        if (size > 0)
                memcpy(out, buffer_data(&stream->download), size);

        buffer_consume(&stream->download, size);
        if (stream->download.size == 0)
                task_wake(stream->task);
        return (nghttp2_ssize) size;
}

static int add_response_field(Buffer *fields, const char *name, const char *value) {
        size_t length = strlen(value);

        /* HTTP/1.1 allows spaces after a value, and HTTP/2 does not. nghttp2 puts the name in lower case. */
        while (length > 0 && strchr(" \t", value[length - 1]))
                length--;

        nghttp2_nv field = { (uint8_t *) name, (uint8_t *) value, strlen(name), length,
                             NGHTTP2_NV_FLAG_NONE };
        return buffer_append(fields, &field, sizeof(field));
}

static int submit_response(Stream *stream) {
        const Reply *reply = &stream->reply;
        const char *status = FORMAT("%u", reply->status);
        auto_buffer Buffer fields = {};

        int r = add_response_field(&fields, ":status", status);
        for_each_item(line, reply->lines)
                if (r >= 0 && !token_is_listed(HOP_BY_HOP, line_name(line)))
                        r = add_response_field(&fields, line_name(line), line_value(line));

        stream->has_responded = true;
        return r < 0 ? r
                     : nghttp2_submit_response2(
                               stream->http->session, stream->id, (const nghttp2_nv *) fields.memory,
                               fields.size / sizeof(nghttp2_nv),
                               reply->is_complete
                                       ? NULL
                                       : &(nghttp2_data_provider2) { { .ptr = stream }, on_download_wanted });
}

/* Returns 1 if something has come, and 0 if nothing has. */
static int receive_response(Stream *stream) {
        Reply *reply = &stream->reply;

        ssize_t count = buffer_read(&stream->from_server, stream->server, BACKLOG);
        if (count == -EAGAIN)
                return 0;

        int r = count < 0 ? (int) count : count == 0 ? reply_end(reply) : 0;
        while (r >= 0 && stream->from_server.size > 0 && !reply->is_complete) {
                r = reply_parse(reply, &stream->from_server);
                if (r >= 0 && reply->status != 0 && !stream->has_responded)
                        r = submit_response(stream);
        }

        (void) nghttp2_session_resume_data(stream->http->session, stream->id);
        task_wake(stream->http->task);
        return r < 0 ? r : 1;
}

/* With no events it waits for the client, and only notices if the server hangs up meanwhile. */
static int await_progress(Stream *stream, uint32_t events, usec_t *deadline) {
        if (events)
                return task_wait_fd(stream->server, events, *deadline);
        if (stream->has_hung_up)
                return task_park(*deadline);

        int r = task_wait_fd(stream->server, EPOLLRDHUP, *deadline);
        if (r >= 0 && !stream->is_closed &&
            poll(&(struct pollfd) { stream->server, POLLRDHUP, 0 }, 1, 0) > 0) {
                stream->has_hung_up = true;
                note_server_hangup(stream->http->connection, &stream->unattended);
                *deadline = MIN(*deadline, after(DRAIN_TIMEOUT));
        }
        return r;
}

static int exchange(Stream *stream) {
        usec_t deadline = NEVER;
        int r = 0;

        for (unsigned rounds = 1; r >= 0 && !stream->is_closed && !stream->reply.is_complete; rounds++) {
                int events = send_request(stream);
                bool reads = stream->download.size < BACKLOG;

                r = events < 0 ? events : reads ? receive_response(stream) : 0;
                if (r == 0)
                        r = await_progress(stream, (uint32_t) events | (reads ? EPOLLIN : 0), &deadline);
                else if (r > 0 && rounds % ROUNDS_A_TURN == 0) {
                        task_wake(stream->task);
                        r = task_park(NEVER);
                }
        }
        return r;
}

/* Waits until the client has what has come. Some clients read nothing before they have sent their whole body,
 * and take a reset for a failure, so the rest of a body is thrown away for a while. */
static void deliver(Stream *stream, bool is_whole) {
        usec_t deadline = after(DRAIN_TIMEOUT);

        for (int r = 0; r >= 0 && !stream->is_closed && (is_whole || stream->download.size > 0);) {
                acknowledge_upload(stream);
                if (stream->download.size == 0 && !stream->has_upload_ended)
                        deadline = MIN(deadline, after(LINGER_TIMEOUT));
                r = await_progress(stream, 0, &deadline);
        }
}

static void reset(Stream *stream) {
        nghttp2_session *session = stream->http->session;
        bool is_answered = nghttp2_session_get_stream_local_close(session, stream->id) > 0;

        fd_close(&stream->server);
        note_server_hangup(stream->http->connection, &stream->unattended);
        (void) nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream->id,
                                         is_answered ? NGHTTP2_NO_ERROR : NGHTTP2_INTERNAL_ERROR);
        task_wake(stream->http->task);

        /* The stream closes when the reset has been sent. A client that reads nothing loses its connection.
         */
        for (usec_t deadline = after(DRAIN_TIMEOUT); !stream->is_closed;)
                if (task_park(deadline) < 0) {
                        shutdown(stream->http->connection->fd, SHUT_RDWR);
                        deadline = NEVER;
                }
}

static bool is_server_reusable(const Stream *stream) {
        return stream->server >= 0 && stream->is_request_whole && stream->to_server.size == 0 &&
               !stream->is_unheard && stream->reply.is_complete && stream->reply.keeps_connection &&
               stream->from_server.size == 0;
}

static void run(void *userdata) {
        Stream *stream = userdata;
        Http2 *http = stream->http;
        Connection *connection = http->connection;
        SocketPool *pool = connection->ingress->idle_servers;
        Name route;

        /* The server knows a connection's client by its address, and judges each request by itself. */
        text_set(route.text, "%s %s", connection->peer.text, strrchr(connection->server_path, '/'));
        reply_init(&stream->reply, &stream->download, streq(stream->method, "HEAD"));
        stream->reply.head_size_max = HEAD_SIZE_MAX;

        int r = stream->is_closed ? -ECANCELED : write_head(stream);
        if (r >= 0)
                r = frame_upload(stream);
        if (r >= 0)
                r = stream->server = socket_pool_take(pool, &route);
        if (r == -ENOENT)
                r = stream->server = connect_server(connection, &stream->unattended);
        if (r >= 0) {
                r = exchange(stream);
                deliver(stream, r >= 0);
        }

        if (!stream->is_closed)
                reset(stream);
        if (is_server_reusable(stream))
                socket_pool_put(pool, &route, &stream->server);
        stream_free(stream);
        if (--http->n_running == 0)
                task_wake(http->task);
}

int stream_start(Stream *stream) {
        int r = task_spawn(run, stream, &stream->task);

        stream->http->n_running += r >= 0;
        return r;
}
