/* server.h: libmicrohttpd on the event loop, with a task for each request. Trusts: nobody.
 *
 * The task starts when the headers are in, and pulls the body only if it wants it, so nothing is buffered for
 * a caller who has not been let in. A request stays valid for its task after the client has gone.
 *
 * Clients that have shown no credential are anonymous. They are known only by their address, which they may
 * share with clients who do have a key. So an address is never refused a connection. Instead, when anonymous
 * connections become too many, the address that has most of them loses the one that is least likely to be
 * missed, and a new connection has time to show its key. */
#pragma once

#include "lib/http/header.h"
#include "lib/task/task.h"

typedef struct HttpRequest HttpRequest;

/* A handler must respond or begin a stream. A stream ends when it returns. */
typedef void (*HttpHandler)(HttpRequest *request, void *userdata);

/* Serves on all of the loops that the process has by now. A request stays on the loop of its connection. */
int http_serve(int listener, HttpHandler handler, void *userdata);

/* True if the client never finished its headers. Such a request has an empty method and path. */
bool http_stalled(const HttpRequest *request);

/* The client's address, as peer_address() gives it. Many clients can share one. */
const char *http_peer(const HttpRequest *request);

/* Says that the request has proved a key or a token of that organization. Until then its client is
 * anonymous: the connection may be closed to make room, the task has only the anonymous clients' share of the
 * database and of the loop, and what the request holds in memory is charged to its address. */
void http_admit(HttpRequest *request, const char *organization);
bool http_is_admitted(const HttpRequest *request);

/* Ends the request's connection at once, also an upgraded one, and wakes its task, which finds the client
 * gone. Another task on its loop may call this for as long as the request's handler has not returned. */
void http_cut(HttpRequest *request);
bool http_is_cut(const HttpRequest *request);

const char *http_method(const HttpRequest *request);

/* Percent-escapes are decoded. NULL if one of them stands for a NUL or a slash. */
const char *http_path(const HttpRequest *request);

/* The path and the query, as they were sent. */
const char *http_target(const HttpRequest *request);
/* Each header as an array of its name and its value, as they were sent. */
const json_t *http_header_lines(const HttpRequest *request);
/* INT64_MAX if the body is chunked. */
int64_t http_body_length(const HttpRequest *request);
/* Whether a header's comma-separated list has the token, in any case. */
bool http_header_lists(const HttpRequest *request, const char *name, const char *token);
/* Header names are in lower case. Both give NULL for what is missing; the values may be any bytes but NUL. */
const char *http_header(const HttpRequest *request, const char *name);
const char *http_query(const HttpRequest *request, const char *name);

/* The body is charged to the request's account, as the JSON that it will become, until the request ends.
 * Fails with -EMSGSIZE, -ETIMEDOUT, -ENOBUFS if the account has no room for it, or -ECONNRESET. */
int http_read_body(HttpRequest *request, size_t limit, Buffer *ret);

/* For a body of any size: moves what has arrived into an empty buffer. Returns 1, or 0 at the end of the
 * body. */
int http_read_piece(HttpRequest *request, Buffer *ret);

/* For multipart/form-data. Appends to the array what the piece holds: an object with the "name" and the
 * "filename" where a part begins, and a string of any bytes for data. NULL is the end of the body. -EBADMSG
 * if it is no form. */
int http_parse_form(HttpRequest *request, const Buffer *piece, json_t *parts);

/* What follows "Bearer" in the Authorization header, or NULL. */
const char *http_bearer_token(const HttpRequest *request);

void http_add_header(HttpRequest *request, const char *name, const char *value);
void http_respond(HttpRequest *request, unsigned status, const json_t *body);
/* For a body that can be large, and is then charged to the request's account until the client has read it.
 * Fails with -ENOBUFS, and answers nothing, if the account has no room. It may park (see offload.h). */
int http_respond_within_budget(HttpRequest *request, unsigned status, const json_t *body);
/* The same for a body that is JSON text already, which it takes. */
int http_respond_text_within_budget(HttpRequest *request, unsigned status, Buffer *json);
/* Takes the text, and leaves the buffer empty. */
void http_respond_text(HttpRequest *request, unsigned status, const char *type, Buffer *text);
void http_respond_empty(HttpRequest *request);

/* If the file cannot be read, nothing is answered. */
int http_respond_file(HttpRequest *request, const char *type, const char *path);

void http_stream_begin(HttpRequest *request, unsigned status);
/* With a Content-Length, unless the size is negative. */
void http_stream_begin_sized(HttpRequest *request, unsigned status, int64_t size);

/* Answers 101, with the headers that were added. Returns the socket, which is the request's and closes when
 * the handler returns, and appends what the client has sent already. */
int http_upgrade(HttpRequest *request, Buffer *early);

/* From here on, a client that closes its side has gone, even if it has no answer yet. */
void http_watch_client(HttpRequest *request);
bool http_has_answered(const HttpRequest *request);
unsigned http_status(const HttpRequest *request);

/* Append to this, then flush. Nothing bounds it but the writer, who should stop while it is congested. The
 * task is woken when that ends, and when the client goes. */
Buffer *http_stream_buffer(HttpRequest *request);
void http_stream_flush(HttpRequest *request);
bool http_stream_congested(const HttpRequest *request);
bool http_client_gone(const HttpRequest *request);

/* Ends the stream so that the client sees it as cut short. Waits briefly for it to take what is written. */
void http_stream_abort(HttpRequest *request);
/* Flushes, and waits while the stream is congested, but not past the deadline. -ECONNRESET if the client has
 * gone. */
int http_stream_drain(HttpRequest *request, usec_t deadline);

/* Decodes percent-escapes. To be freed. */
char *http_unescape(const char *text);
