/* http.h: libmicrohttpd on the event loop, with a task for each request. Trusts: nobody.
 *
 * The task starts when the headers are in, and pulls the body only if it wants it, so nothing is buffered for
 * a caller who has not been let in. A request stays valid for its task after the client has gone. */
#pragma once

#include "lib/base/json.h"
#include "lib/task/task.h"

typedef struct HttpRequest HttpRequest;

/* The handler must respond or begin a stream. A stream ends when it returns. */
int http_serve(int listener, void (*handler)(HttpRequest *request, void *userdata), void *userdata);

/* True if the client never finished its headers. Such a request has an empty method and path. */
bool http_stalled(const HttpRequest *request);

const char *http_method(const HttpRequest *request);

/* Percent-escapes are decoded. NULL if one of them stands for a NUL or a slash. */
const char *http_path(const HttpRequest *request);

/* Header names are in lower case. Both give NULL for what is missing; the values may be any bytes but NUL. */
const char *http_header(const HttpRequest *request, const char *name);
const char *http_query(const HttpRequest *request, const char *name);

/* -EMSGSIZE, -ETIMEDOUT, -ENOBUFS if the server holds too many bodies, or -ECONNRESET. */
int http_read_body(HttpRequest *request, size_t limit, Buffer *ret);

/* For a body of any size: moves what has arrived into an empty buffer. Returns 1, or 0 at the end of the
 * body. */
int http_read_piece(HttpRequest *request, Buffer *ret);

/* What follows "Bearer" in the Authorization header, or NULL. */
const char *http_bearer_token(const HttpRequest *request);

void http_add_header(HttpRequest *request, const char *name, const char *value);
void http_respond(HttpRequest *request, unsigned status, const json_t *body);
void http_respond_empty(HttpRequest *request);

/* For a small file. If it cannot be read, nothing is answered. */
int http_respond_file(HttpRequest *request, const char *type, const char *path);

void http_stream_begin(HttpRequest *request, unsigned status);
bool http_has_answered(const HttpRequest *request);

/* Append to this, then flush. Nothing bounds it but the writer, who should stop while it is congested. The
 * task is woken when that ends, and when the client goes. */
Buffer *http_stream_buffer(HttpRequest *request);
void http_stream_flush(HttpRequest *request);
bool http_stream_congested(const HttpRequest *request);
bool http_client_gone(const HttpRequest *request);

/* Ends the stream so that the client sees it as cut short. */
void http_stream_abort(HttpRequest *request);
