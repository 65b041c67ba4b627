/* http2.c: the server's end of a connection in HTTP/2. nghttp2 parses the frames, and checks the fields and
 * the lengths of requests. */
#include "ingress/stream.h"
#include "lib/net/relay.h"

#define STREAMS_MAX 256
#define OUTPUT_BACKLOG (64 * KIB)
#define RECORDS_A_TURN 16
#define QUEUED_FRAMES_MAX 1024 /* This bounds a client that sends and does not read. */
#define FIELDS_SIZE_MAX (128 * KIB)

/* The streams' own windows bound what is held, so one stream that waits holds up no other. */
#define CONNECTION_WINDOW (1 << 26)

/* A client that stops reading a command's output resets its stream, so the library's own limit is too low. */
#define RESETS_BURST 4096
#define RESETS_A_SECOND 512

/* As in the server's HTTP/1.1. */
#define IDLE_TIMEOUT (330 * SEC)

static Stream *stream_of(nghttp2_session *session, const nghttp2_frame *frame) {
        return nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
}

static bool is_request_head(const nghttp2_frame *frame) {
        return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static int on_head_begin(nghttp2_session *session, const nghttp2_frame *frame, void *http) {
        if (!is_request_head(frame))
                return 0;

        Stream *stream = stream_new(http, frame->hd.stream_id);
        return stream && nghttp2_session_set_stream_user_data(session, stream->id, stream) >= 0
                       ? 0
                       : NGHTTP2_ERR_CALLBACK_FAILURE;
}

/* Trailers are dropped. nghttp2 ends the name and the value with a NUL. */
static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name, size_t,
                    const uint8_t *value, size_t, uint8_t, void *) {
        Stream *stream = is_request_head(frame) ? stream_of(session, frame) : NULL;

        return stream && stream_add_field(stream, (const char *) name, (const char *) value) < 0
                       ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE
                       : 0;
}

static int on_body(nghttp2_session *session, uint8_t, int32_t id, const uint8_t *data, size_t size, void *) {
        Stream *stream = nghttp2_session_get_stream_user_data(session, id);

        return nghttp2_session_consume_connection(session, size) < 0 ||
                               (stream && buffer_append(&stream->upload, data, size) < 0)
                       ? NGHTTP2_ERR_CALLBACK_FAILURE
                       : 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *) {
        Stream *stream = stream_of(session, frame);

        if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
                return 0;

        stream->has_upload_ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
        task_wake(stream->task);
        return is_request_head(frame) && stream_start(stream) < 0 ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static void close_stream(Stream *stream) {
        stream->is_closed = true;
        if (stream->task)
                task_wake(stream->task);
        else
                stream_free(stream);
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t, void *) {
        Stream *stream = nghttp2_session_get_stream_user_data(session, id);

        if (stream) {
                (void) nghttp2_session_set_stream_user_data(session, id, NULL);
                close_stream(stream);
        }
        return 0;
}

DEFINE_CLEANUP(nghttp2_session_callbacks *, nghttp2_session_callbacks_del)
DEFINE_CLEANUP(nghttp2_option *, nghttp2_option_del)

static bool open_session(Http2 *http) {
        static const nghttp2_settings_entry settings[] = { { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
                                                             STREAMS_MAX } };
        auto_cleanup(nghttp2_session_callbacks_delp) nghttp2_session_callbacks *callbacks = NULL;
        auto_cleanup(nghttp2_option_delp) nghttp2_option *options = NULL;

        if (nghttp2_session_callbacks_new(&callbacks) < 0 || nghttp2_option_new(&options) < 0)
                return false;

        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_head_begin);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_body);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
        nghttp2_option_set_no_auto_window_update(options, true);
        nghttp2_option_set_no_closed_streams(options, true);
        nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, true);
        nghttp2_option_set_max_send_header_block_length(options, FIELDS_SIZE_MAX);
        nghttp2_option_set_stream_reset_rate_limit(options, RESETS_BURST, RESETS_A_SECOND);

        return nghttp2_session_server_new2(&http->session, callbacks, http, options) >= 0 &&
               nghttp2_submit_settings(http->session, NGHTTP2_FLAG_NONE, settings, ELEMENTSOF(settings)) >=
                       0 &&
               nghttp2_session_set_local_window_size(http->session, NGHTTP2_FLAG_NONE, 0,
                                                     CONNECTION_WINDOW) >= 0;
}

/* This and send_frames() return the events to wait for, or an error when the connection has ended. */
static int receive_frames(Http2 *http, SSL *tls) {
        uint8_t record[SSL3_RT_MAX_PLAIN_LENGTH];

        for (int i = 0; i < RECORDS_A_TURN; i++) {
                if (nghttp2_session_get_outbound_queue_size(http->session) > QUEUED_FRAMES_MAX)
                        return EPOLLOUT;

                int count = SSL_read(tls, record, sizeof(record));
                if (count <= 0)
                        return (int) relay_tls_awaits(tls, count) ?: -ECONNRESET;
                if (nghttp2_session_mem_recv2(http->session, record, (size_t) count) < 0)
                        return -EPROTO;
        }
        task_wake(http->task);
        return EPOLLIN;
}

static int send_frames(Http2 *http, SSL *tls, Buffer *output) {
        for (;;) {
                for (nghttp2_ssize size = 1; size > 0 && output->size < OUTPUT_BACKLOG;) {
                        const uint8_t *frame;

                        size = nghttp2_session_mem_send2(http->session, &frame);
                        if (size < 0 || (size > 0 && buffer_append(output, frame, (size_t) size) < 0))
                                return -EPROTO;
                }
                if (output->size == 0) {
                        buffer_done(output);
                        return 0;
                }

                while (output->size > 0) {
                        int count = SSL_write(tls, buffer_data(output), (int) output->size);
                        if (count <= 0)
                                return (int) relay_tls_awaits(tls, count) ?: -ECONNRESET;
                        buffer_consume(output, (size_t) count);
                }
        }
}

/* Returns the deadline of a connection that has no request under way. Pings do not put it off. */
static usec_t track_idleness(Http2 *http, usec_t deadline) {
        Connection *connection = http->connection;

        if (http->n_running > 0) {
                fair_queue_leave(&connection->unattended);
                return NEVER;
        }
        if (deadline != NEVER)
                return deadline;

        become_unattended(connection, &connection->unattended);
        return after(IDLE_TIMEOUT);
}

static void serve(Http2 *http, SSL *tls) {
        auto_buffer Buffer output = {};

        for (usec_t deadline = NEVER;;) {
                int reading = receive_frames(http, tls);
                int writing = reading < 0 ? reading : send_frames(http, tls, &output);
                if (writing < 0 || (writing == 0 && !nghttp2_session_want_read(http->session)))
                        return;

                deadline = track_idleness(http, deadline);
                if (task_wait_fd(http->connection->fd, (uint32_t) (reading | writing), deadline) < 0)
                        break;
        }

        (void) nghttp2_session_terminate_session(http->session, NGHTTP2_NO_ERROR);
        (void) send_frames(http, tls, &output);
}

void http2_run(Connection *connection, SSL *tls) {
        Http2 http = { connection, .task = task_current() };

        if (open_session(&http))
                serve(&http, tls);
        shutdown(connection->fd, SHUT_RDWR);

        for (Stream *next, *stream = LIST_FIRST(&http.streams); stream; stream = next) {
                next = LIST_NEXT(stream, link);
                close_stream(stream);
        }
        while (http.n_running > 0)
                (void) task_park(NEVER);
        nghttp2_session_del(http.session);
}
