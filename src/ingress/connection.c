/* connection.c: accepts a client, shakes hands, and joins it to the server's socket. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "ingress/ingress.h"
#include "lib/base/file.h"
#include "lib/base/paths.h"
#include "lib/base/peer.h"
#include "lib/net/relay.h"
#include "lib/task/task.h"

#define CONNECTIONS_MAX 16384
#define UNATTENDED_MAX 2048
#define HANDSHAKE_TIMEOUT (15 * SEC)
#define SERVER_TIMEOUT (30 * SEC) /* The server's socket is away only while it restarts. */
#define RETRY_DELAY (100 * MSEC)
#define UNSENT_MAX (128 * KIB)
#define KEEPALIVE_SECONDS 120

DEFINE_CLEANUP(SSL *, SSL_free)

typedef struct Ip {
        char text[INET6_ADDRSTRLEN];
} Ip;

static Ip own_address(int fd) {
        union {
                struct sockaddr any;
                struct sockaddr_in v4;
                struct sockaddr_in6 v6;
        } address = {};
        socklen_t size = sizeof(address);
        Ip ip = {};

        if (getsockname(fd, &address.any, &size) < 0)
                return ip;
        if (address.any.sa_family == AF_INET)
                inet_ntop(AF_INET, &address.v4.sin_addr, ip.text, sizeof(ip.text));
        else if (IN6_IS_ADDR_V4MAPPED(&address.v6.sin6_addr))
                inet_ntop(AF_INET, &address.v6.sin6_addr.s6_addr[12], ip.text, sizeof(ip.text));
        else
                inet_ntop(AF_INET6, &address.v6.sin6_addr, ip.text, sizeof(ip.text));
        return ip;
}

static const char *choose_server(int fd) {
        Ip own = own_address(fd), management;

        if (!file_exists(SET_UP_FLAG))
                return CLAIM_SOCKET;

        int r = file_read_line(AT_FDCWD, MANAGEMENT_ADDRESS_FILE, management.text, sizeof(management.text));
        return r == -ENOENT || (r >= 0 && streq(own.text, management.text)) ||
                               STR_IN_SET(own.text, "127.0.0.1", "::1")
                       ? API_SOCKET
                       : TENANT_SOCKET;
}

/* Makes room by shutting down another connection if need be. That one's task then finds its socket ended, and
 * cleans up. */
void become_unattended(Connection *connection, FairEntry *entry) {
        FairQueue *queue = &connection->ingress->unattended;

        if (!entry->line && queue->size >= UNATTENDED_MAX / connection->ingress->n_processes)
                shutdown(((Connection *) fair_queue_take_from_longest(queue))->fd, SHUT_RDWR);
        if (fair_queue_join(queue, entry, connection->peer.text, connection) < 0)
                shutdown(connection->fd, SHUT_RDWR);
}

void note_server_hangup(Connection *connection, FairEntry *entry) {
        become_unattended(connection, entry);
        fair_queue_move_to_front(entry);
}

int connect_server(Connection *connection, FairEntry *entry) {
        struct sockaddr_un address = { .sun_family = AF_UNIX };
        auto_fd int fd = checked(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

        int r = fd < 0 ? fd : peer_pass_on(fd, &connection->peer);
        if (r < 0)
                return r;

        text_set(address.sun_path, "%s", connection->server_path);
        for (usec_t deadline = after(SERVER_TIMEOUT); connect(fd, &address, sizeof(address)) < 0;) {
                if (!entry->line)
                        become_unattended(connection, entry);
                task_sleep(RETRY_DELAY);
                if (monotonic() > deadline || !entry->line)
                        return -ETIMEDOUT;
        }
        fair_queue_leave(entry);
        return TAKE_FD(fd);
}

static void on_server_hangup(void *userdata) {
        Connection *connection = userdata;

        note_server_hangup(connection, &connection->unattended);
}

static bool speaks_http2(const SSL *tls) {
        const uint8_t *name;
        unsigned size;

        SSL_get0_alpn_selected(tls, &name, &size);
        return size == strlen("h2") && memcmp(name, "h2", size) == 0;
}

static void serve(Connection *connection) {
        Ingress *ingress = connection->ingress;
        int fd = connection->fd;

        become_unattended(connection, &connection->unattended);
        certificate_reload(ingress);
        auto_cleanup(SSL_freep) SSL *tls = ingress->tls ? SSL_new(ingress->tls) : NULL;
        if (!tls || !SSL_set_fd(tls, fd))
                return;

        SSL_set_accept_state(tls);
        if (relay_handshake(tls, after(HANDSHAKE_TIMEOUT)) < 0)
                return;

        /* With these, a slow reader holds its command back, and a client that has vanished is noticed. */
        (void) setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int) { UNSENT_MAX }, sizeof(int));
        (void) setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int) { KEEPALIVE_SECONDS }, sizeof(int));
        (void) setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int) { 1 }, sizeof(int));

        connection->server_path = choose_server(fd);
        if (speaks_http2(tls)) {
                http2_run(connection, tls);
                return;
        }

        auto_fd int server = connect_server(connection, &connection->unattended);
        if (server >= 0)
                relay_run_notifying(tls, server, on_server_hangup, connection);
}

static void run_connection(void *userdata) {
        auto_free Connection *connection = userdata;

        serve(connection);
        fair_queue_leave(&connection->unattended);
        fd_close(&connection->fd);
        connection->ingress->connections--;
}

static void accept_forever(void *userdata) {
        Ingress *ingress = userdata;

        for (;;) {
                (void) task_wait_fd(SD_LISTEN_FDS_START, EPOLLIN, NEVER);
                auto_fd int fd = accept4(SD_LISTEN_FDS_START, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
                if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)
                        task_sleep(RETRY_DELAY);

                Connection *connection =
                        fd >= 0 && ingress->connections < CONNECTIONS_MAX / ingress->n_processes
                                ? malloc(sizeof(Connection))
                                : NULL;
                if (connection && task_spawn(run_connection, connection, NULL) >= 0) {
                        *connection = (Connection) { ingress, .peer = peer_address(fd) };
                        connection->fd = TAKE_FD(fd);
                        ingress->connections++;
                } else
                        free(connection);
        }
}

int connections_start(Ingress *ingress) {
        int r = checked(fcntl(SD_LISTEN_FDS_START, F_SETFL, O_NONBLOCK));

        if (r >= 0)
                r = socket_pool_new(&ingress->idle_servers);
        return r < 0 ? r : task_spawn(accept_forever, ingress, NULL);
}
