/* main.c: space-ingress, which terminates TLS on port 443 and passes the bytes to a Unix socket. It parses no
 * HTTP, and trusts nobody.
 *
 * It picks the socket by the address at which a connection arrived, and never by what the connection says, so
 * no request can talk its way to the admin routes. It checks its certificate and settings for each
 * connection, and so needs no reload.
 *
 * When there are too many connections, space-api decides which to drop, since only it can tell whether a
 * client has a key. It cannot see a connection before the handshake has ended, or after it has hung up
 * itself. Those are called unattended, and here the address that has the most of them loses one. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/paths.h"
#include "lib/base/peer.h"
#include "lib/net/relay.h"
#include "lib/task/daemon.h"
#include "lib/task/fair_queue.h"
#include "lib/task/task.h"

#define CONNECTIONS_MAX 16384
#define UNATTENDED_MAX 2048
#define HANDSHAKE_TIMEOUT (15 * SEC)
#define SERVER_TIMEOUT (30 * SEC) /* The server's socket is away only while it restarts. */
#define RETRY_DELAY (100 * MSEC)
#define UNSENT_MAX (128 * KIB)
#define KEEPALIVE_SECONDS 120

DEFINE_CLEANUP(SSL *, SSL_free)
DEFINE_CLEANUP(SSL_CTX *, SSL_CTX_free)

typedef struct Ingress {
        SSL_CTX *tls;
        struct stat loaded; /* The status of the file from which tls was made. */
        size_t connections;
        /* For each peer, first those on which the server has hung up, and then the others from the oldest. */
        FairQueue unattended;
} Ingress;

typedef struct Connection {
        Ingress *ingress;
        int fd;
        Name peer;
        FairEntry unattended;
} Connection;

typedef struct Ip {
        char text[INET6_ADDRSTRLEN];
} Ip;

static int choose_protocol(SSL *, const uint8_t **out, uint8_t *out_size, const uint8_t *offered,
                           unsigned size, void *) {
        static const uint8_t ours[] = "\x08http/1.1";

        return SSL_select_next_proto((uint8_t **) out, out_size, ours, sizeof(ours) - 1, offered, size) ==
                               OPENSSL_NPN_NEGOTIATED
                       ? SSL_TLSEXT_ERR_OK
                       : SSL_TLSEXT_ERR_NOACK;
}

/* A file that cannot be used leaves the last certificate in service. */
static void reload_certificate(Ingress *ingress) {
        struct stat status;

        if (stat(SERVED_CERTIFICATE, &status) < 0 ||
            (status.st_ino == ingress->loaded.st_ino &&
             memcmp(&status.st_mtim, &ingress->loaded.st_mtim, sizeof(status.st_mtim)) == 0))
                return;
        ingress->loaded = status;

        auto_cleanup(SSL_CTX_freep) SSL_CTX *tls = SSL_CTX_new(TLS_server_method());
        if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION) ||
            !SSL_CTX_set_cipher_list(tls, "ECDHE+AESGCM:ECDHE+CHACHA20") ||
            !SSL_CTX_use_certificate_chain_file(tls, SERVED_CERTIFICATE) ||
            !SSL_CTX_use_PrivateKey_file(tls, SERVED_CERTIFICATE, SSL_FILETYPE_PEM)) {
                log_warning("Cannot use " SERVED_CERTIFICATE ": %s",
                            ERR_reason_error_string(ERR_peek_error()));
                ERR_clear_error();
                return;
        }

        relay_configure(tls);
        SSL_CTX_set_alpn_select_cb(tls, choose_protocol, NULL);
        SSL_CTX_free(ingress->tls);
        ingress->tls = TAKE_PTR(tls);
}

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

static int connect_server(const Connection *connection) {
        struct sockaddr_un address = { .sun_family = AF_UNIX };
        auto_fd int fd = checked(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

        int r = fd < 0 ? fd : peer_pass_on(fd, &connection->peer);
        if (r < 0)
                return r;

        text_set(address.sun_path, "%s", choose_server(connection->fd));
        for (usec_t deadline = after(SERVER_TIMEOUT); connect(fd, &address, sizeof(address)) < 0;
             task_sleep(RETRY_DELAY))
                if (monotonic() > deadline || !connection->unattended.line)
                        return -ETIMEDOUT;
        return TAKE_FD(fd);
}

/* Makes room by shutting down another connection if need be. That one's task then finds its socket ended, and
 * cleans up. */
static void become_unattended(void *userdata) {
        Connection *connection = userdata;
        FairQueue *queue = &connection->ingress->unattended;

        if (queue->size >= UNATTENDED_MAX)
                shutdown(((Connection *) fair_queue_take_from_longest(queue))->fd, SHUT_RDWR);
        if (fair_queue_join(queue, &connection->unattended, connection->peer.text, connection) < 0)
                shutdown(connection->fd, SHUT_RDWR);
}

static void on_server_hangup(void *userdata) {
        Connection *connection = userdata;

        become_unattended(connection);
        fair_queue_move_to_front(&connection->unattended);
}

static void serve(Connection *connection) {
        Ingress *ingress = connection->ingress;
        int fd = connection->fd;

        become_unattended(connection);
        reload_certificate(ingress);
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

        auto_fd int server = connect_server(connection);
        fair_queue_leave(&connection->unattended);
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
                        fd >= 0 && ingress->connections < CONNECTIONS_MAX ? malloc(sizeof(Connection)) : NULL;
                if (connection && task_spawn(run_connection, connection, NULL) >= 0) {
                        *connection = (Connection) { ingress, .peer = peer_address(fd) };
                        connection->fd = TAKE_FD(fd);
                        ingress->connections++;
                } else
                        free(connection);
        }
}

static int start(void *ingress) {
        int r = sd_listen_fds(true) == 1 ? checked(fcntl(SD_LISTEN_FDS_START, F_SETFL, O_NONBLOCK))
                                         : -ENOTSOCK;

        reload_certificate(ingress);
        if (r >= 0)
                r = task_spawn(accept_forever, ingress, NULL);
        return r < 0 ? log_errno(r, "Cannot serve") : 0;
}

int main(void) {
        Ingress ingress = {};
        return daemon_run(start, &ingress);
}
