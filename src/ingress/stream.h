/* stream.h: what http2.c and stream.c share.
 *
 * The connection's task moves bytes between TLS and nghttp2, whose callbacks fill in the streams. Each stream
 * has a task of its own, which talks to the server, submits the response, and wakes the connection's task to
 * send it. */
#pragma once

#include <nghttp2/nghttp2.h>
#include <sys/socket.h>

#include "ingress/ingress.h"
#include "lib/http/response.h"
#include "lib/task/task.h"

typedef struct Http2 {
        Connection *connection;
        nghttp2_session *session;
        Task *task;
        LIST_HEAD(, Stream) streams;
        size_t n_running; /* Of those, the ones that have a task. */
} Http2;

typedef struct Stream {
        LIST_ENTRY(Stream) link;
        Http2 *http;
        int32_t id;
        Task *task;     /* NULL until the request's head is whole. */
        bool is_closed; /* nghttp2 is done with it. */
        FairEntry unattended;

        /* From the client. The fields are lines of HTTP/1.1 already. */
        char *method, *path, *authority;
        Buffer fields, cookies, upload;
        bool has_length, has_upload_ended;
        size_t uploaded;
        bool is_wide; /* It has the larger window. */

        /* To and from the server. */
        int server;
        Buffer to_server, from_server, download;
        bool is_chunked, is_request_whole, is_unheard, has_hung_up;
        Reply reply;
        bool has_responded;
} Stream;

Stream *stream_new(Http2 *http, int32_t id);
void stream_free(Stream *stream);

/* nghttp2 has checked the field, so it holds no line break. -E2BIG if the head grows too large. */
int stream_add_field(Stream *stream, const char *name, const char *value);

/* From here on, the stream's task frees it. */
int stream_start(Stream *stream);
