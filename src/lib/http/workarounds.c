/* workarounds.c: everything that the server does because of how libmicrohttpd 1.0 behaves, and not because of
 * HTTP. The library is built for handlers that answer at once. Ours are tasks that take their time, so their
 * connections are suspended for long, and a suspended connection is one that the library does not look at.
 *
 * Each numbered section says what the library does and what is done about it, and has a test with the same
 * number in tests/unit/api/test-http-workarounds.c. */
#include <fcntl.h>
#include <sys/ioctl.h>

#include "lib/http/internal.h"

/* 1. Suspending a connection twice corrupts the library's list of suspended connections, after which others
 * are never resumed. It is easy to do, because the chunks of a body that were read already are delivered even
 * to a suspended connection. So the server keeps track of which connections are suspended. */

void connection_suspend(Connection *connection) {
        connection_set_timeout(connection, NEVER);
        if (!connection->suspended)
                MHD_suspend_connection(connection->mhd);
        connection->suspended = true;
}

void connection_resume(Connection *connection) {
        if (connection && connection->suspended) {
                if (connection->is_late)
                        LIST_REMOVE(connection, late_link);
                connection->suspended = connection->is_late = false;
                MHD_resume_connection(connection->mhd);
        }
}

/* 2. The library has one timeout, for inactivity. A client can defeat it by sending a byte now and then, and
 * it closes the connection without an answer. So each connection has a timer of its own. Headers that stall
 * become an empty request, so that the handler can word the refusal. */

static int on_timeout(sd_event_source *, uint64_t, void *userdata) {
        Connection *connection = userdata;
        HttpRequest *request = connection->request;

        if (connection->awaits_headers) {
                request = request_begin(connection, "", "");
                if (request)
                        request->stalled = true;
        }
        if (request && request->status == 0) {
                body_fail(request, -ETIMEDOUT);
                return 0;
        }

        /* The library sees the socket end, and cleans up. */
        shutdown(connection->fd, SHUT_RDWR);
        return 0;
}

int connection_start_timer(Connection *connection) {
        return sd_event_add_time(task_event(), &connection->timer, CLOCK_MONOTONIC,
                                 (uint64_t) after(connection->server->limits.stall_timeout), 0, on_timeout,
                                 connection);
}

void connection_set_timeout(Connection *connection, usec_t deadline) {
        sd_event_source_set_time(connection->timer, (uint64_t) deadline);
        sd_event_source_set_enabled(connection->timer, deadline == NEVER ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

/* 3. The library has no call that closes a connection. Shutting the socket down has that effect, but only
 * once the connection is resumed. The request is detached at once, so that its task need not wait for that.
 */

void connection_abandon(Connection *connection) {
        connection->refused = true;
        shutdown(connection->fd, SHUT_RDWR);
        connection_resume(connection);
        request_detach(connection);
}

/* 4. The library does not notice that the client of a suspended connection has left, so a quiet stream would
 * keep its task for ever. The server watches the socket itself. */

static int on_hangup(sd_event_source *, int, uint32_t, void *connection) {
        connection_abandon(connection);
        return 0;
}

void connection_watch_hangup(Connection *connection) {
        if (!connection->hangup)
                (void) sd_event_add_io(task_event(), &connection->hangup, connection->fd, EPOLLRDHUP,
                                       on_hangup, connection);
}

/* 5. The library takes a response only before a body or after it. A refusal in mid-body, of one that is too
 * large or has stalled, has no such moment, so it is written to the socket behind the library's back. It is
 * small and nothing else is being sent, so the socket takes it at once. */

void connection_refuse_directly(Connection *connection, const HttpRequest *request) {
        auto_buffer Buffer text = {};

        int r = buffer_append_text(&text,
                                   FORMAT("HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Length: %zu\r\n",
                                          request->status, MHD_get_reason_phrase_for(request->status),
                                          request->output.size));
        for_each_item(line, request->response_headers)
                if (r >= 0)
                        r = buffer_printf(&text, "%s: %s\r\n", line_name(line), line_value(line));
        if (r >= 0 && buffer_append_text(&text, "\r\n") >= 0 &&
            buffer_append(&text, buffer_data(&request->output), request->output.size) >= 0)
                (void) buffer_send(&text, connection->fd);

        shutdown(connection->fd, SHUT_WR);
        connection->refused = true;
        connection_resume(connection);
        connection_set_timeout(connection, after(LINGER_TIMEOUT));
}

/* 6. The library does not know of that refusal. At the end of the body it would ask for a response without
 * pause, and never look at the socket again. So what still comes of a refused request is thrown away, and the
 * call that marks its end is answered with an error, which closes the connection. */

enum MHD_Result connection_discard(Connection *connection, size_t size) {
        HttpRequest *request = connection->request;

        if (!request || (size == 0 && request->body_state >= BODY_ARRIVING))
                return MHD_NO;

        request->body_state = BODY_ARRIVING;
        return MHD_YES;
}

/* 7. The library decodes the path and the query into C strings, where "%2f" can no longer be told from a
 * slash and "%00" cuts the text short. This callback takes the place of its decoder and decodes nothing, so
 * that request.c can do that with care. */

size_t keep_escaped(void *, struct MHD_Connection *, char *text) {
        return strlen(text);
}

/* 8. The form parser has no event for the start of a part, only data with an offset. An offset of zero is not
 * enough to go by: when a piece ends just after a part's headers, the parser reports the part with no data,
 * and then again from its start. */

bool form_part_is_new(const Form *form, const char *name, const char *filename, uint64_t offset) {
        return offset == 0 &&
               (form->offset > 0 || !streq(form->name, name) || !streq(form->filename, filename));
}

/* 9. The library answers a request whose target or headers are too large, and then closes the socket with the
 * rest of the request unread. That resets the connection, and the client loses the answer. So a copy of the
 * socket stays open for a moment, and what still comes is thrown away. */

#define LINGERING_MAX 64
#define LINGERING_READS_MAX 256
#define LINGERING_READ_SIZE (16 * KIB)

static thread_local size_t n_lingering;

static void linger(void *userdata) {
        auto_free int *socket = userdata;
        auto_buffer Buffer rest = {};
        usec_t deadline = after(LINGER_TIMEOUT);

        shutdown(*socket, SHUT_WR);
        for (int i = 0;
             i < LINGERING_READS_MAX && task_read(*socket, &rest, LINGERING_READ_SIZE, deadline) >= 0; i++)
                buffer_consume(&rest, rest.size);
        fd_close(socket);
        n_lingering--;
}

void connection_linger(const Connection *connection) {
        int unread = 0;

        if (connection->refused || n_lingering == LINGERING_MAX ||
            ioctl(connection->fd, FIONREAD, &unread) < 0 || unread == 0)
                return;

        auto_fd int copy = fcntl(connection->fd, F_DUPFD_CLOEXEC, 0);
        auto_free int *socket = malloc(sizeof(int));
        if (copy >= 0 && socket && task_spawn(linger, socket, NULL) >= 0) {
                *TAKE_PTR(socket) = TAKE_FD(copy);
                n_lingering++;
        }
}

/* 10. To resume any connection, the library walks the list of all that are suspended. With a crowd of
 * requests waiting their turn, each answer would cost more the larger the crowd is. So answers that are late
 * already wait a little longer, and share one walk. */

#define LATE_ANSWER (20 * MSEC)
#define LATE_ANSWER_DELAY (2 * MSEC)

static int resume_late_answers(sd_event_source *, uint64_t, void *userdata) {
        Server *server = userdata;

        while (!LIST_EMPTY(&server->late_answers))
                connection_resume(LIST_FIRST(&server->late_answers));
        server->late_answers_timer = sd_event_source_disable_unref(server->late_answers_timer);
        return 0;
}

void connection_resume_for_answer(Connection *connection, const HttpRequest *request) {
        Server *server = connection->server;

        if (!connection->suspended || server->n_connections < CROWD_SIZE ||
            monotonic() - request->began < LATE_ANSWER ||
            (!server->late_answers_timer &&
             sd_event_add_time(task_event(), &server->late_answers_timer, CLOCK_MONOTONIC,
                               (uint64_t) after(LATE_ANSWER_DELAY), 1, resume_late_answers, server) < 0)) {
                connection_resume(connection);
                return;
        }

        connection->is_late = true;
        LIST_INSERT_HEAD(&server->late_answers, connection, late_link);
}
