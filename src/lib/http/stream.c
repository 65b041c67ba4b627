/* stream.c: responses that last as long as their handler: streams, and connections that are upgraded.
 *
 * A stream's task appends to the request's output, and libmicrohttpd pulls from it whenever the socket has
 * room. When the output runs dry the connection is suspended, until the task flushes or returns. */
#include "lib/http/internal.h"
#include "lib/task/stopwatch.h"

#define CHUNK_SIZE (4 * KIB)
#define SIZED_BLOCK (256 * KIB)

static ssize_t read_stream(void *userdata, uint64_t, char *out, size_t max) {
        Connection *connection = userdata;
        HttpRequest *request = connection->request;
        if (!request)
                return MHD_CONTENT_READER_END_WITH_ERROR;

        if (request->output.size == 0) {
                if (request->is_cut_short)
                        return MHD_CONTENT_READER_END_WITH_ERROR;
                if (!request->task)
                        return MHD_CONTENT_READER_END_OF_STREAM;
                connection_suspend(connection);
                return 0;
        }

        bool was_congested = http_stream_congested(request);
        size_t size = MIN(max, request->output.size);
        memcpy(out, buffer_data(&request->output), size);
        buffer_consume(&request->output, size);
        if (was_congested && !http_stream_congested(request))
                task_wake(request->task);
        return (ssize_t) size;
}

struct MHD_Response *stream_make_response(Connection *connection, const HttpRequest *request) {
        if (request->stream_size < 0)
                return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, CHUNK_SIZE, read_stream,
                                                         connection, NULL);
        return MHD_create_response_from_callback((uint64_t) request->stream_size,
                                                 CLAMP((size_t) request->stream_size, 1, SIZED_BLOCK),
                                                 read_stream, connection, NULL);
}

void http_stream_begin(HttpRequest *request, unsigned status) {
        http_stream_begin_sized(request, status, -1);
}

void http_stream_begin_sized(HttpRequest *request, unsigned status, int64_t size) {
        request->status = status;
        stopwatch_note_answer();
        request->is_stream = true;
        request->stream_size = size;
        body_want(request);
}

Buffer *http_stream_buffer(HttpRequest *request) {
        return &request->output;
}

void http_stream_flush(HttpRequest *request) {
        connection_resume(request->connection);
}

bool http_stream_congested(const HttpRequest *request) {
        return request->output.size > STREAM_BACKLOG;
}

int http_stream_drain(HttpRequest *request, usec_t deadline) {
        int r = 0;

        http_stream_flush(request);
        while (r >= 0 && request->connection && http_stream_congested(request))
                r = task_park(deadline);
        return request->connection ? r : -ECONNRESET;
}

void http_stream_abort(HttpRequest *request) {
        usec_t deadline = after(LINGER_TIMEOUT);

        /* The status may still be unsent, and a client that gets none would blame the node. So this waits. */
        request->is_cut_short = true;
        http_stream_flush(request);
        for (int r = 0; r >= 0 && request->connection;)
                r = task_park(deadline);
        if (request->connection)
                connection_abandon(request->connection);
}

/* The output holds what the client has sent after its request, until http_upgrade() hands that over. */
static void on_upgrade(void *userdata, struct MHD_Connection *, void *, const char *early, size_t size, int,
                       struct MHD_UpgradeResponseHandle *handle) {
        Connection *connection = userdata;
        HttpRequest *request = connection->request;

        if (!request || buffer_append(&request->output, early, size) < 0) {
                (void) MHD_upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
                return;
        }

        connection_set_timeout(connection, NEVER);
        request->upgrade = handle;
        request->upgraded = connection;
        connection->upgraded = request;
        request_detach(connection);
}

struct MHD_Response *upgrade_make_response(Connection *connection) {
        return MHD_create_response_for_upgrade(on_upgrade, connection);
}

int http_upgrade(HttpRequest *request, Buffer *early) {
        request->status = MHD_HTTP_SWITCHING_PROTOCOLS;
        body_want(request);
        while (!request->upgrade) {
                if (!request->connection)
                        return -ECONNRESET;
                (void) task_park(NEVER);
        }

        int r = buffer_append(early, buffer_data(&request->output), request->output.size);
        return r < 0 ? r : request->upgraded ? request->upgraded->fd : -ECONNRESET;
}

/* An upgraded connection closes with its handler. A stream ends when the client has read the rest of it. */
void stream_after_handler(HttpRequest *request) {
        if (request->upgraded)
                request->upgraded->upgraded = NULL;
        if (request->upgrade)
                (void) MHD_upgrade_action(request->upgrade, MHD_UPGRADE_ACTION_CLOSE);
        if (request->is_stream && request->connection) {
                connection_resume(request->connection);
                connection_set_timeout(request->connection, after(KEEP_ALIVE_TIMEOUT));
        }
}
