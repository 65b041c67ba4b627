/* respond.c: answers a request with a body that is complete, and hands every kind of response to
 * libmicrohttpd.
 *
 * A handler's call only notes the answer and resumes the connection. The response is queued later, when the
 * library asks for it, which is after it has read and dropped any body that the handler did not want. */
#include <fcntl.h>
#include <sys/stat.h>

#include "lib/http/internal.h"
#include "lib/task/offload.h"
#include "lib/task/stopwatch.h"

/* For a body that nobody wants. If it is larger, the connection is not worth keeping. */
#define DISCARD_MAX (2 * MIB)

static struct MHD_Response *make_file_response(HttpRequest *request) {
        struct stat status;
        struct MHD_Response *response =
                fstat(request->file, &status) < 0
                        ? NULL
                        : MHD_create_response_from_fd64((uint64_t) status.st_size, request->file);

        if (response)
                request->file = -EBADF;
        return response;
}

/* The response takes the output's memory, since a copy of a large one would hold up the loop. */
static struct MHD_Response *make_buffer_response(Buffer *output) {
        struct MHD_Response *response = MHD_create_response_from_buffer_with_free_callback_cls(
                output->size, buffer_data(output), free, output->memory);

        if (response)
                *output = (Buffer) {};
        return response;
}

static struct MHD_Response *make_response(Connection *connection, HttpRequest *request) {
        if (request->file >= 0)
                return make_file_response(request);
        if (request->status == MHD_HTTP_SWITCHING_PROTOCOLS)
                return upgrade_make_response(connection);
        if (request->is_stream)
                return stream_make_response(connection, request);
        return make_buffer_response(&request->output);
}

enum MHD_Result respond_queue(Connection *connection, HttpRequest *request) {
        /* A stream that is whole already goes out with its head, in one write. */
        if (request->stream_size > 0 && request->output.size == (size_t) request->stream_size &&
            !request->task)
                request->is_stream = false;

        struct MHD_Response *response = make_response(connection, request);
        if (!response)
                return MHD_NO;

        for_each_item(line, request->response_headers)
                MHD_add_response_header(response, line_name(line), line_value(line));
        if (request->status != MHD_HTTP_SWITCHING_PROTOCOLS &&
            !admission_allows_keep_alive(connection, request))
                MHD_add_response_header(response, "Connection", "close");

        if (request->is_stream)
                connection_watch_hangup(connection);
        else
                buffer_done(&request->output);
        connection_set_timeout(connection, request->is_stream ? NEVER : after(TRANSFER_TIMEOUT));

        enum MHD_Result result = MHD_queue_response(connection->mhd, request->status, response);
        MHD_destroy_response(response);
        return result;
}

void http_add_header(HttpRequest *request, const char *name, const char *value) {
        json_array_append_new(request->response_headers, header_line(name, value));
}

static void respond(HttpRequest *request, unsigned status, const char *type) {
        request->status = status;
        stopwatch_note_answer();
        http_add_header(request, "Content-Type", type);
        if (!request->connection)
                return;

        if (request->body_state != BODY_COMPLETE &&
            (request->body_error < 0 || http_body_length(request) > (int64_t) DISCARD_MAX))
                connection_refuse_directly(request->connection, request);
        else if (request->body_state == BODY_COMPLETE)
                connection_resume_for_answer(request->connection, request);
        else
                body_want(request);
}

void http_respond(HttpRequest *request, unsigned status, const json_t *body) {
        respond(request,
                buffer_append_json(&request->output, body) < 0 ? MHD_HTTP_INTERNAL_SERVER_ERROR : status,
                "application/json");
}

int http_respond_within_budget(HttpRequest *request, unsigned status, const json_t *body) {
        auto_buffer Buffer text = {};

        int r = offload_buffer_append_json(&text, body);
        return r < 0 ? r : http_respond_text_within_budget(request, status, &text);
}

int http_respond_text_within_budget(HttpRequest *request, unsigned status, Buffer *json) {
        int r = charge_resize(&request->reply_charge, json->size);

        if (r >= 0)
                http_respond_text(request, status, "application/json", json);
        return r;
}

void http_respond_text(HttpRequest *request, unsigned status, const char *type, Buffer *text) {
        request->output = *text;
        *text = (Buffer) {};
        respond(request, status, type);
}

void http_respond_empty(HttpRequest *request) {
        respond(request, MHD_HTTP_NO_CONTENT, "application/json");
}

int http_respond_file(HttpRequest *request, const char *type, const char *path) {
        request->file = checked(open(path, O_RDONLY | O_CLOEXEC));
        if (request->file < 0)
                return request->file;

        respond(request, MHD_HTTP_OK, type);
        return 0;
}

unsigned http_status(const HttpRequest *request) {
        return request->status;
}

bool http_has_answered(const HttpRequest *request) {
        return request->status != 0;
}
