/* request.c: a request from its beginning to its end, and what its head says. The head is copied out of
 * libmicrohttpd's memory, because the task may read it after the connection has gone. */
#include <ctype.h>

#include "lib/http/internal.h"

/* Frees the request, unless its connection or its task still has it. */
static void request_release(HttpRequest *request) {
        if (request->connection || request->task)
                return;

        body_drop(request);
        charge_release(&request->reply_charge);
        buffer_done(&request->output);
        fd_close(&request->file);
        json_decref(request->headers);
        json_decref(request->header_lines);
        free(request->target);
        form_done(&request->form);
        json_decref(request->query);
        json_decref(request->response_headers);
        free(request->method);
        free(request->path);
        free(request);
}

void request_detach(Connection *connection) {
        HttpRequest *request = TAKE_PTR(connection->request);

        connection->hangup = sd_event_source_disable_unref(connection->hangup);
        if (!request)
                return;

        form_stop(&request->form);
        request->connection = NULL;
        task_wake(request->task);
        request_release(request);
}

static void run_handler(void *userdata) {
        HttpRequest *request = userdata;

        admission_before_handler(request);
        request->server->handler(request, request->server->userdata);
        admission_after_handler(request);
        stream_after_handler(request);

        request->task = NULL;
        request_release(request);
}

HttpRequest *request_begin(Connection *connection, const char *method, const char *url) {
        HttpRequest *request = malloc(sizeof(HttpRequest));
        if (!request)
                return NULL;

        *request = (HttpRequest) {
                .server = connection->server,
                .connection = connection,
                .method = strdup(method),
                .path = http_unescape(url),
                .target = connection->target ? TAKE_PTR(connection->target) : strdup(url),
                .path_invalid = strstr(url, "%00") || strcasestr(url, "%2f"),
                .headers = json_object(),
                .query = json_object(),
                .header_lines = json_array(),
                .response_headers = json_array(),
                .peer = connection->peer,
                .client.address = request->peer.text,
                .file = -EBADF,
                .began = monotonic(),
        };
        connection->request = request;
        connection->awaits_headers = false;

        if (!request->method || !request->path || !request->target || !request->headers || !request->query ||
            task_spawn(run_handler, request, &request->task) < 0) {
                request_detach(connection);
                return NULL;
        }
        return request;
}

char *http_unescape(const char *text) {
        char *copy = strdup(text ? text : "");

        /* A NUL would cut the text short, and make it pass for something else. No UTF-8 has this byte. */
        for (size_t i = 0, size = copy ? MHD_http_unescape(copy) : 0; i < size; i++)
                if (copy[i] == '\0')
                        copy[i] = '\xff';
        return copy;
}

static enum MHD_Result copy_value(void *object, enum MHD_ValueKind kind, const char *key, const char *value) {
        auto_free char *name = kind == MHD_HEADER_KIND ? strdup(key) : http_unescape(key);
        auto_free char *text = kind == MHD_HEADER_KIND ? strdup(value ? value : "") : http_unescape(value);

        for (char *p = name; kind == MHD_HEADER_KIND && p && *p; p++)
                *p = (char) tolower((unsigned char) *p);
        return json_object_set_new_nocheck(object, name, json_string_nocheck(text)) < 0 ? MHD_NO : MHD_YES;
}

static enum MHD_Result copy_line(void *lines, enum MHD_ValueKind, const char *name, const char *value) {
        return json_array_append_new(lines, header_line(name, value)) < 0 ? MHD_NO : MHD_YES;
}

void request_copy_headers(HttpRequest *request) {
        struct MHD_Connection *mhd = request->connection->mhd;

        MHD_get_connection_values(mhd, MHD_HEADER_KIND, copy_value, request->headers);
        MHD_get_connection_values(mhd, MHD_HEADER_KIND, copy_line, request->header_lines);
        MHD_get_connection_values(mhd, MHD_GET_ARGUMENT_KIND, copy_value, request->query);
}

bool http_stalled(const HttpRequest *request) {
        return request->stalled;
}

const char *http_peer(const HttpRequest *request) {
        return request->peer.text;
}

const char *http_method(const HttpRequest *request) {
        return request->method;
}

const char *http_path(const HttpRequest *request) {
        return request->path_invalid ? NULL : request->path;
}

const char *http_target(const HttpRequest *request) {
        return request->target;
}

const json_t *http_header_lines(const HttpRequest *request) {
        return request->header_lines;
}

bool http_header_lists(const HttpRequest *request, const char *name, const char *token) {
        return token_is_listed(http_header(request, name), token);
}

const char *http_header(const HttpRequest *request, const char *name) {
        return field_text(request->headers, name);
}

const char *http_query(const HttpRequest *request, const char *name) {
        return field_text(request->query, name);
}

const char *http_bearer_token(const HttpRequest *request) {
        const char *header = http_header(request, "authorization");
        if (!header || strncasecmp(header, "Bearer ", 7) != 0)
                return NULL;
        return header + 7 + strspn(header + 7, " ");
}

int64_t http_body_length(const HttpRequest *request) {
        const char *text = http_header(request, "content-length");
        int64_t length = 0;

        if (http_header(request, "transfer-encoding") ||
            (text && parse_decimal(text, INT64_MAX, &length) < 0))
                return INT64_MAX;
        return length;
}

void http_watch_client(HttpRequest *request) {
        if (request->connection)
                connection_watch_hangup(request->connection);
}

bool http_client_gone(const HttpRequest *request) {
        return !request->connection;
}
