/* accept.c: takes a listener's connections, and gives each to the event loop that has the fewest.
 *
 * Each loop has a server of its own, with an equal part of the limits. If the servers took connections from
 * the listener themselves, one could get a whole burst, and close some of it while the others had room. */
#include <fcntl.h>
#include <sys/socket.h>

#include "lib/base/file.h"
#include "lib/http/internal.h"

/* A burst of connections takes turns with the requests on the first loop. */
#define ACCEPTS_IN_A_TURN 10

/* While every server is full, or the process has no descriptor left, clients wait in the listener's queue. */
#define RETRY_DELAY (5 * MSEC)

static const ServerLimits default_limits = {
        .stall_timeout = 10 * SEC,
        .anonymous_max = 2048,
        .anonymous_kept_alive_max = 128,
        .connections_max = 8192,
};

/* It lives as long as the process. */
typedef struct Acceptor {
        int listener;
        sd_event_source *listening, *retry;
        size_t last_chosen;
        Server servers[LOOPS_MAX];
} Acceptor;

typedef struct Arrival {
        Errand errand;
        Server *server;
        int fd;
        struct sockaddr_storage address;
        socklen_t address_size;
} Arrival;

static size_t count_connections(const Server *server) {
        return server->n_arriving + server->n_connections;
}

/* Among equals they take turns. Returns NULL if all are full. */
static Server *choose_server(Acceptor *acceptor) {
        size_t first = acceptor->last_chosen + 1, fewest = acceptor->servers[0].limits.connections_max;
        Server *chosen = NULL;

        for (size_t i = first; i < first + loop_count(); i++) {
                Server *server = &acceptor->servers[i % loop_count()];
                size_t count = count_connections(server);

                if (count < fewest) {
                        fewest = count;
                        chosen = server;
                }
        }
        return chosen;
}

static void deliver(void *userdata) {
        auto_free Arrival *arrival = userdata;

        server_take(arrival->server, arrival->fd, (const struct sockaddr *) &arrival->address,
                    arrival->address_size);
        arrival->server->n_arriving--;
}

static int accept_one(Acceptor *acceptor) {
        Server *server = choose_server(acceptor);
        auto_free Arrival *arrival = server ? malloc(sizeof(Arrival)) : NULL;
        if (!arrival)
                return -ENOBUFS;

        *arrival = (Arrival) { { deliver, .userdata = arrival },
                               server,
                               .address_size = sizeof(arrival->address) };
        arrival->fd = accept4(acceptor->listener, (struct sockaddr *) &arrival->address,
                              &arrival->address_size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (arrival->fd < 0)
                return negative_errno();

        acceptor->last_chosen = (size_t) (server - acceptor->servers);
        server->n_arriving++;

        Loop *loop = loop_at(acceptor->last_chosen);
        if (loop == loop_current())
                deliver(TAKE_PTR(arrival));
        else
                loop_post(loop, &TAKE_PTR(arrival)->errand);
        return 0;
}

/* This is no task, because the library's callbacks must not be able to park. */
static int on_listener(sd_event_source *source, int, uint32_t, void *userdata) {
        Acceptor *acceptor = userdata;
        int r = 0;

        for (int i = 0; r >= 0 && i < ACCEPTS_IN_A_TURN; i++)
                r = accept_one(acceptor);
        if (r >= 0 || r == -EAGAIN || r == -ECONNABORTED)
                return 0;

        sd_event_source_set_time(acceptor->retry, (uint64_t) after(RETRY_DELAY));
        sd_event_source_set_enabled(acceptor->retry, SD_EVENT_ONESHOT);
        return sd_event_source_set_enabled(source, SD_EVENT_OFF);
}

static int on_retry(sd_event_source *, uint64_t, void *listening) {
        return sd_event_source_set_enabled(listening, SD_EVENT_ON);
}

static int start_accepting(Acceptor *acceptor) {
        int r = sd_event_add_io(task_event(), &acceptor->listening, acceptor->listener, EPOLLIN, on_listener,
                                acceptor);

        return r < 0 ? r
                     : sd_event_add_time(task_event(), &acceptor->retry, CLOCK_MONOTONIC, UINT64_MAX, MSEC,
                                         on_retry, acceptor->listening);
}

int http_serve_within(int listener, const ServerLimits *limits, HttpHandler handler, void *userdata) {
        Acceptor *acceptor = calloc(1, sizeof(Acceptor));
        if (!acceptor)
                return -ENOMEM;

        ServerLimits part = { limits->stall_timeout, limits->anonymous_max / loop_count(),
                              limits->anonymous_kept_alive_max / loop_count(),
                              limits->connections_max / loop_count() };

        acceptor->listener = listener;
        int r = checked(fcntl(listener, F_SETFL, O_NONBLOCK));
        for (size_t i = 0; r >= 0 && i < loop_count(); i++) {
                acceptor->servers[i] = (Server) { .handler = handler, .userdata = userdata, .limits = part };
                r = loop_call(loop_at(i), server_start, &acceptor->servers[i]);
        }
        return r < 0 ? r : start_accepting(acceptor);
}

int http_serve(int listener, HttpHandler handler, void *userdata) {
        return http_serve_within(listener, &default_limits, handler, userdata);
}
