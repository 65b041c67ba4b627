/* server.c: runs libmicrohttpd on the event loop, and turns its callbacks into connections and requests.
 *
 * The library calls on_request() for the headers, for each piece of the body, and once more after it. It
 * takes a response only at the first or the last of those calls. A request's handler is a task that decides
 * in its own time, so the connection is suspended whenever the next move is the task's, and the task resumes
 * it.
 *
 * The rest of the server is in accept.c, request.c, body.c, form.c, respond.c, stream.c and admission.c. What
 * is needed only because of the library's ways is in workarounds.c. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "lib/base/peer.h"
#include "lib/http/internal.h"

#define CONNECTION_MEMORY (32 * KIB) /* Also bounds the headers. */

static Connection *connection_of(struct MHD_Connection *mhd) {
        return MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static Connection *connection_new(Server *server, struct MHD_Connection *mhd) {
        int fd = MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        auto_free Connection *connection = malloc(sizeof(Connection));

        if (connection)
                *connection = (Connection) { .server = server,
                                             .mhd = mhd,
                                             .fd = fd,
                                             .peer = peer_address(fd),
                                             .awaits_headers = true };
        if (!connection || connection_start_timer(connection) < 0) {
                shutdown(fd, SHUT_RDWR);
                return NULL;
        }

        /* With this, a slow reader holds its process back, and does not fill megabytes in the kernel. */
        (void) setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int) { 2 * STREAM_BACKLOG }, sizeof(int));
        server->n_connections++;
        admission_on_connection(connection);
        return TAKE_PTR(connection);
}

static void connection_free(Connection *connection) {
        if (!connection)
                return;

        connection_linger(connection);
        request_detach(connection);
        if (connection->upgraded)
                connection->upgraded->upgraded = NULL;
        fair_queue_leave(&connection->anonymous);
        fair_queue_leave(&connection->admitted);
        connection->server->n_connections--;
        sd_event_source_disable_unref(connection->timer);
        free(connection->target);
        free(connection);
}

static void on_connection(void *server, struct MHD_Connection *mhd, void **context,
                          enum MHD_ConnectionNotificationCode code) {
        if (code == MHD_CONNECTION_NOTIFY_CLOSED)
                connection_free(TAKE_PTR(*context));
        else
                *context = connection_new(server, mhd);
}

/* This is the only callback that sees the target with its query, as it was sent. */
static void *on_request_line(void *, const char *target, struct MHD_Connection *mhd) {
        Connection *connection = connection_of(mhd);
        if (!connection)
                return NULL;

        free(connection->target);
        connection->target = strdup(target);
        if (!connection->awaits_headers && !connection->request && !connection->refused) {
                admission_on_request_line(connection);
                connection->awaits_headers = true;
                connection_set_timeout(connection, after(connection->server->limits.stall_timeout));
        }
        return NULL;
}

static enum MHD_Result on_headers(Connection *connection, const char *method, const char *url) {
        HttpRequest *request = request_begin(connection, method, url);
        if (!request)
                return MHD_NO;

        request_copy_headers(request);
        admission_on_headers(request);
        if (http_body_length(request) > 0)
                connection_suspend(connection);
        else
                request->body_state = BODY_COMPLETE;
        return MHD_YES;
}

static enum MHD_Result on_request(void *, struct MHD_Connection *mhd, const char *url, const char *method,
                                  const char *, const char *data, size_t *size, void **) {
        Connection *connection = connection_of(mhd);
        size_t taken = *size;

        *size = 0;
        if (!connection)
                return MHD_NO;
        if (connection->refused)
                return connection_discard(connection, taken);

        HttpRequest *request = connection->request;
        if (!request)
                return on_headers(connection, method, url);
        if (request->stalled)
                return MHD_NO;

        /* After a suspension at the headers, the library repeats that call before it reads the body. */
        if (request->body_state == BODY_WANTED || taken > 0) {
                body_receive(request, data, taken);
                return MHD_YES;
        }

        request->body_state = BODY_COMPLETE;
        task_wake(request->task);
        if (request->status != 0)
                return respond_queue(connection, request);

        connection_suspend(connection);
        return MHD_YES;
}

static void on_completed(void *, struct MHD_Connection *mhd, void **, enum MHD_RequestTerminationCode) {
        Connection *connection = connection_of(mhd);
        if (!connection)
                return;

        admission_on_request_end(connection);
        request_detach(connection);
        connection->awaits_headers = false;
        connection_set_timeout(connection, after(connection->refused ? LINGER_TIMEOUT : KEEP_ALIVE_TIMEOUT));
}

static int run_daemon(Server *server) {
        uint64_t timeout_msec;

        MHD_run(server->daemon);

        /* The library may have work left that no descriptor will announce. */
        if (MHD_get_timeout64(server->daemon, &timeout_msec) == MHD_YES) {
                sd_event_source_set_time(server->timer, (uint64_t) after((usec_t) timeout_msec * MSEC));
                sd_event_source_set_enabled(server->timer, SD_EVENT_ONESHOT);
        }
        return 0;
}

static int on_daemon_ready(sd_event_source *, int, uint32_t, void *server) {
        return run_daemon(server);
}

static int on_daemon_timer(sd_event_source *, uint64_t, void *server) {
        return run_daemon(server);
}

void server_take(Server *server, int fd, const struct sockaddr *address, socklen_t size) {
        /* The library closes the socket if it fails, and otherwise reports the connection at its next run. */
        (void) MHD_add_connection(server->daemon, fd, address, size);
        run_daemon(server);
}

int server_start(void *userdata) {
        Server *server = userdata;

        /* clang-format off */
        server->daemon = MHD_start_daemon(
                MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME | MHD_ALLOW_UPGRADE,
                0, NULL, NULL, on_request, NULL,
                MHD_OPTION_CONNECTION_LIMIT, (unsigned) server->limits.connections_max,
                MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY,
                MHD_OPTION_CLIENT_DISCIPLINE_LVL, 1,
                MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
                MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL,
                MHD_OPTION_URI_LOG_CALLBACK, on_request_line, NULL,
                MHD_OPTION_UNESCAPE_CALLBACK, keep_escaped, NULL,
                MHD_OPTION_END);
        /* clang-format on */
        if (!server->daemon)
                return -EIO;

        int r = sd_event_add_time(task_event(), &server->timer, CLOCK_MONOTONIC, 0, 1, on_daemon_timer,
                                  server);
        if (r < 0)
                return r;
        return sd_event_add_io(task_event(), NULL,
                               MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                               EPOLLIN, on_daemon_ready, server);
}
