/* server.c: accepts the host's connections, reads their requests, and sends the replies without ever
 * blocking. Connections from any other address are closed, so the guest's own processes cannot make calls. */
#include "agent/server.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "agent/calls.h"

#define BACKLOG 256
#define OPEN_FILES_MAX 65536
#define SEND_BUFFER_SIZE (128 * KIB)

static void connection_free(Connection *connection) {
        LIST_REMOVE(connection, link);
        process_detach(&connection->reader);
        sd_event_source_disable_unref(connection->socket);
        buffer_done(&connection->input);
        buffer_done(&connection->output);
        free(connection);
}

void server_drop_others(Connection *connection) {
        for (Connection *next, *other = LIST_FIRST(&connection->agent->connections); other; other = next) {
                next = LIST_NEXT(other, link);
                if (other != connection)
                        connection_free(other);
        }
}

void connection_put(Connection *connection, json_t *message) {
        auto_json json_t *owned = message;

        /* If memory is short, closing the connection tells the host to try again. */
        if (!owned || frame_append_json(&connection->output, owned) < 0) {
                connection->complete = true;
                connection->is_wanted_again = false;
        }
}

void connection_finish(Connection *connection, json_t *message) {
        /* The message may be one that the agent holds on to. */
        auto_json json_t *owned = message;

        connection_put(connection,
                       connection->is_wanted_again
                               ? json_merge(json_copy(owned), json_pack("{ss}", "ready", READY_FOR_ANY))
                               : TAKE_PTR(owned));
        connection->is_kept = connection->is_wanted_again;
        connection->complete = true;
}

static void await_next_request(Connection *connection) {
        process_detach(&connection->reader);
        buffer_done(&connection->output);
        *connection = (Connection) { connection->link, connection->agent, .socket = connection->socket };
        sd_event_source_set_io_events(connection->socket, EPOLLIN);
}

void connection_flush(Connection *connection) {
        if (connection->refill && !connection->complete && connection->output.size == 0)
                connection->refill(connection);

        /* A stream is refilled only once a turn, so that a long replay does not hold up the other
         * connections. */
        bool had_output = connection->output.size > 0;
        int r = buffer_send(&connection->output, sd_event_source_get_io_fd(connection->socket));
        if (r == 0 && connection->is_kept)
                await_next_request(connection);
        else if ((r < 0 && r != -EAGAIN) || (r == 0 && connection->complete))
                connection_free(connection);
        else
                sd_event_source_set_io_events(connection->socket, EPOLLIN | (had_output ? EPOLLOUT : 0));
}

static int receive_request(Connection *connection, int fd) {
        ssize_t count = buffer_read(&connection->input, fd, 16 * KIB);
        if (count == -EAGAIN)
                return 0;
        if (count <= 0 || connection->requested)
                return -ECONNRESET;

        Frame frame;
        int r = frame_parse(&connection->input, FRAME_REQUEST_MAX, &frame);
        if (r <= 0)
                return r;

        auto_json json_t *request = frame_to_json(&frame);
        if (!request)
                return -EBADMSG;

        buffer_done(&connection->input);
        connection->requested = true;
        connection->is_wanted_again = field_bool(request, "keep");
        call_dispatch(connection, request);
        return 0;
}

static int on_socket(sd_event_source *, int fd, uint32_t events, void *connection) {
        if ((events & ~EPOLLOUT) && receive_request(connection, fd) < 0)
                connection_free(connection);
        else
                connection_flush(connection);
        return 0;
}

static int on_connect(sd_event_source *source, int listener, uint32_t, void *userdata) {
        Agent *agent = userdata;
        struct sockaddr_in peer = {};

        auto_fd int fd = accept4(listener, (struct sockaddr *) &peer, &(socklen_t) { sizeof(peer) },
                                 SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && errno == EINVAL) {
                /* The guest's root has shut the listener down, and it would now be readable for ever. */
                sd_event_source_set_enabled(source, SD_EVENT_OFF);
                close(listener);
        }
        if (fd < 0 || peer.sin_addr.s_addr != inet_addr(HOST_ADDRESS))
                return 0;

        auto_free Connection *connection = calloc(1, sizeof(Connection));
        if (!connection ||
            sd_event_add_io(agent->event, &connection->socket, fd, EPOLLIN, on_socket, connection) < 0)
                return 0;

        sd_event_source_set_io_fd_own(connection->socket, true);
        TAKE_FD(fd);
        connection->agent = agent;
        LIST_INSERT_HEAD(&agent->connections, connection, link);
        TAKE_PTR(connection);
        return 0;
}

int server_start(Agent *agent) {
        static const int on = 1, send_size = SEND_BUFFER_SIZE;
        const struct sockaddr_in address = {
                .sin_family = AF_INET,
                .sin_port = htons(AGENT_PORT),
                .sin_addr.s_addr = inet_addr(GUEST_ADDRESS),
        };

        (void) setrlimit(RLIMIT_NOFILE, &(struct rlimit) { OPEN_FILES_MAX, OPEN_FILES_MAX });

        auto_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
            setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &send_size, sizeof(send_size)) < 0 ||
            setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
            bind(fd, (const struct sockaddr *) &address, sizeof(address)) < 0 || listen(fd, BACKLOG) < 0)
                return negative_errno();

        return sd_event_add_io(agent->event, NULL, TAKE_FD(fd), EPOLLIN, on_connect, agent);
}
