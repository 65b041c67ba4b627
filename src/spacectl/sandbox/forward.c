/* forward.c: forwards a local port to a port of a sandbox, with a process for each connection. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>

#include "lib/base/text.h"
#include "spacectl/cli/report.h"
#include "spacectl/client/switch_protocol.h"
#include "spacectl/commands.h"

#define PIECE_SIZE (64 * KIB)
#define SESSION_REUSE (4 * MINUTE) /* An unused token lasts five minutes. */

typedef struct Forwarding {
        Api *api;
        Id sandbox, session, token;
        int64_t port;
        usec_t renew_at;
} Forwarding;

typedef struct Direction {
        Buffer held;
        bool has_ended;
} Direction;

static int keep_session(Forwarding *forwarding) {
        auto_json json_t *body = json_pack("{sI ss}", "port", (json_int_t) forwarding->port, "protocol",
                                           "tcp"),
                         *session = NULL;

        if (wall_clock() < forwarding->renew_at)
                return 0;

        int r = api_change(forwarding->api, "POST",
                           FORMAT("%s/%s/port-sessions", sandboxes.path, forwarding->sandbox.text), body,
                           &session);
        if (r >= 0)
                r = id_from_field(session, "id", &forwarding->session);
        if (r >= 0)
                r = id_from_field(field(session, "attach"), "token", &forwarding->token);
        if (r >= 0)
                forwarding->renew_at = wall_clock() + SESSION_REUSE;
        return r;
}

/* Each of the two returns 1 if it moved something. */
static int carry_up(Direction *up, int local, Transfer *remote) {
        ssize_t count =
                up->has_ended || up->held.size > 0 ? -EAGAIN : buffer_read(&up->held, local, PIECE_SIZE);

        if (count == 0) {
                up->has_ended = true;
                (void) shutdown(switched_fd(remote), SHUT_WR);
        }
        if (up->held.size == 0)
                return count == -EAGAIN ? 0 : (int) count;

        /* A server that reads no more may still have its answer on the way. */
        count = switched_write(remote, buffer_data(&up->held), up->held.size);
        up->has_ended = count == -ECONNRESET;
        buffer_consume(&up->held, up->has_ended ? SIZE_MAX : (size_t) MAX(count, 0));
        return count > 0;
}

static int carry_down(Direction *down, Transfer *remote, int local) {
        if (!down->has_ended && down->held.size == 0) {
                char *room = buffer_reserve(&down->held, PIECE_SIZE);
                ssize_t count = room ? switched_read(remote, room, PIECE_SIZE) : -ENOMEM;

                if (count < 0)
                        return count == -EAGAIN ? 0 : (int) count;
                down->held.size = (size_t) count;
                down->has_ended = count == 0;
                if (down->has_ended)
                        (void) shutdown(local, SHUT_WR);
        }

        size_t had = down->held.size;
        int r = buffer_send(&down->held, local);
        return r < 0 && r != -EAGAIN ? r : down->held.size < had;
}

static struct pollfd awaited(int fd, const Direction *reading, const Direction *writing) {
        short events = (short) ((!reading->has_ended && reading->held.size == 0 ? POLLIN : 0) |
                                (writing->held.size > 0 ? POLLOUT : 0));

        return (struct pollfd) { .fd = events ? fd : -EBADF, .events = events };
}

static void relay(int local, Transfer *remote) {
        Direction up = {}, down = {};

        while (!up.has_ended || !down.has_ended) {
                int sent = carry_up(&up, local, remote), received = carry_down(&down, remote, local);
                if (sent < 0 || received < 0)
                        break;

                struct pollfd ready[] = { awaited(local, &up, &down),
                                          awaited(switched_fd(remote), &down, &up) };
                if (sent == 0 && received == 0 && (ready[0].events || ready[1].events))
                        (void) poll(ready, ELEMENTSOF(ready), -1);
        }
        buffer_done(&up.held);
        buffer_done(&down.held);
}

static void serve(const Forwarding *forwarding, int local) {
        auto_cleanup(transfer_done) Transfer remote = {};
        const Origin *origin = &forwarding->api->data_plane;

        (void) prctl(PR_SET_PDEATHSIG, SIGTERM);
        (void) signal(SIGPIPE, SIG_IGN);
        (void) setsockopt(local, IPPROTO_TCP, TCP_NODELAY, &(int) { 1 }, sizeof(int));
        if (switch_protocol(&remote, origin, FORMAT("/v1/sessions/%s/proxy", forwarding->session.text),
                            &forwarding->token, "Upgrade: tcp\r\n") < 0)
                return;
        if (remote.status == 101) {
                relay(local, &remote);
                return;
        }

        auto_json json_t *answer = transfer_finish(&remote);
        transfer_report(&remote, origin, field(answer, "error"));
}

/* Prints the address, since port 0 stands for any that is free. */
static int listen_on(int64_t port) {
        struct sockaddr_in address = { .sin_family = AF_INET,
                                       .sin_port = htons((uint16_t) port),
                                       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

        auto_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int) { 1 }, sizeof(int)) < 0 ||
            bind(fd, (struct sockaddr *) &address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0 ||
            getsockname(fd, (struct sockaddr *) &address, &(socklen_t) { sizeof(address) }) < 0)
                return report(-EADDRNOTAVAIL, "cannot listen on local port %d: %s", (int) port,
                              strerror(errno));

        printf("127.0.0.1:%d\n", ntohs(address.sin_port));
        fflush(stdout);
        return TAKE_FD(fd);
}

int command_port_forward(Api *api, const Options *options) {
        const char *ports = options->arguments[1], *colon = strchr(ports, ':');
        Forwarding forwarding = { .api = api };
        int64_t local_port;

        if (parse_decimal(colon ? colon + 1 : ports, UINT16_MAX, &forwarding.port) < 0 ||
            parse_decimal(FORMAT("%.*s", (int) strcspn(ports, ":"), ports), UINT16_MAX, &local_port) < 0)
                return report(-EINVAL, "give PORT or LOCAL:PORT, like 8080:80, not '%s'", ports);

        int r = api_resolve(api, &sandboxes, options->arguments[0], &forwarding.sandbox);
        if (r >= 0)
                r = keep_session(&forwarding);
        auto_fd int listener = r < 0 ? r : listen_on(local_port);
        if (listener < 0)
                return listener;

        (void) signal(SIGCHLD, SIG_IGN);
        for (;;) {
                auto_fd int local = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
                if (local < 0 && errno != ECONNABORTED)
                        return report(-EIO, "cannot accept a connection: %s", strerror(errno));

                pid_t pid = local >= 0 && keep_session(&forwarding) >= 0 ? fork() : 1;
                if (pid < 0)
                        notice("cannot serve a connection: %s", strerror(errno));
                if (pid == 0) {
                        fd_close(&listener);
                        serve(&forwarding, local);
                        _exit(EXIT_SUCCESS);
                }
        }
}
