/* dial.c: the call that joins its connection to a port of the guest. It dials from inside, since development
 * servers listen only on loopback. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "agent/files/files.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

#define PIPE_SIZE (256 * KIB)

typedef struct Flow {
        int from, to, pipe[2];
        size_t held;
        bool has_ended;
} Flow;

static int dial(const char *text, uint16_t port) {
        struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = htons(port) };
        struct sockaddr_in6 v6 = { .sin6_family = AF_INET6,
                                   .sin6_port = htons(port),
                                   .sin6_addr = IN6ADDR_LOOPBACK_INIT };
        bool is_v4 = inet_pton(AF_INET, text, &v4.sin_addr) == 1;

        auto_fd int fd = socket(is_v4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || (is_v4 ? connect(fd, &v4, sizeof(v4)) : connect(fd, &v6, sizeof(v6))) < 0 ||
            setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int) { 1 }, sizeof(int)) < 0)
                return negative_errno();
        return TAKE_FD(fd);
}

/* Moves what it can without waiting. A side that fails ends only the direction that needs it. */
static void advance(Flow *flow) {
        bool fills = flow->held == 0;
        ssize_t count =
                fills ? splice(flow->from, NULL, flow->pipe[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK) : 0;

        if (count > 0)
                flow->held = (size_t) count;
        if (flow->held > 0) {
                count = splice(flow->pipe[0], NULL, flow->to, NULL, flow->held, SPLICE_F_NONBLOCK);
                flow->held -= (size_t) MAX(count, 0);
        }
        if (count == 0 || (count < 0 && errno != EAGAIN)) {
                flow->has_ended = true;
                (void) shutdown(flow->to, SHUT_WR);
        }
}

static struct pollfd awaited_by(const Flow *flow) {
        if (flow->has_ended)
                return (struct pollfd) { .fd = -1 };
        return flow->held > 0 ? (struct pollfd) { .fd = flow->to, .events = POLLOUT }
                              : (struct pollfd) { .fd = flow->from, .events = POLLIN };
}

static void relay(int host, int server) {
        Flow flows[] = { { .from = host, .to = server }, { .from = server, .to = host } };

        for (size_t i = 0; i < ELEMENTSOF(flows); i++) {
                if (pipe(flows[i].pipe) < 0 || fcntl(flows[i].from, F_SETFL, O_NONBLOCK) < 0)
                        return;
                (void) fcntl(flows[i].pipe[0], F_SETPIPE_SZ, PIPE_SIZE);
        }

        while (!flows[0].has_ended || !flows[1].has_ended) {
                /* The third entry watches for the reset with which the host ends the call. Nothing else would
                 * notice that while the server is silent. */
                struct pollfd ready[] = { awaited_by(&flows[0]),
                                          awaited_by(&flows[1]),
                                          { .fd = flows[1].has_ended ? -1 : host } };

                if (poll(ready, ELEMENTSOF(ready), -1) < 0 || ready[2].revents)
                        return;
                for (size_t i = 0; i < ELEMENTSOF(flows); i++)
                        if (ready[i].revents)
                                advance(&flows[i]);
        }
}

json_t *work_dial(Helper *helper) {
        static const char *const addresses[] = { "127.0.0.1", "::1", GUEST_ADDRESS };
        int64_t port = field_int(helper->request, "port");
        size_t first = field_bool(helper->request, "skip_loopback") ? ELEMENTSOF(addresses) - 1 : 0;
        auto_fd int server = -ECONNREFUSED;

        for (size_t i = first; i < ELEMENTSOF(addresses) && server < 0 && port != AGENT_PORT; i++)
                server = dial(addresses[i], (uint16_t) port);
        if (server < 0)
                return helper_failure(server, "connect to port", FORMAT("%" PRId64, port));

        if (helper_send(helper, json_object()) >= 0)
                relay(helper->fd, server);
        return NULL;
}
