/* transport.c: sockets, TLS and framing for space-link's tasks. */
#include "link/transport.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/err.h>

#include "lib/net/relay.h"

#define MESSAGE_MAX (8 * MIB)
#define CONNECTIONS_MAX 32768
#define RETRY_DELAY (100 * MSEC)

#define KEEPALIVE_IDLE_SECONDS 4
#define KEEPALIVE_PROBES 3
#define KEEPALIVE_INTERVAL_SECONDS 2

/* TCP_USER_TIMEOUT is not among them, since it would also end a stream whose reader is merely slow. */
void tcp_set_options(int fd) {
        static const int options[][3] = {
                { IPPROTO_TCP, TCP_NODELAY, 1 },
                { IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS },
                { IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS },
                { IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES },
                { SOL_SOCKET, SO_KEEPALIVE, 1 },
        };

        for (size_t i = 0; i < ELEMENTSOF(options); i++)
                (void) setsockopt(fd, options[i][0], options[i][1], &options[i][2], sizeof(int));
}

int tcp_connect(const char *address, int port, usec_t deadline) {
        auto_cleanup(freeaddrinfop) struct addrinfo *peer = NULL;

        if (getaddrinfo(address, FORMAT("%d", port),
                        &(struct addrinfo) { AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM },
                        &peer) != 0)
                return -EHOSTUNREACH;

        auto_fd int fd = checked(socket(peer->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
        if (fd < 0)
                return fd;

        tcp_set_options(fd);
        while (connect(fd, peer->ai_addr, peer->ai_addrlen) < 0 && errno != EISCONN) {
                int r = errno == EINPROGRESS || errno == EALREADY ? task_wait_fd(fd, EPOLLOUT, deadline)
                                                                  : negative_errno();
                if (r < 0)
                        return r;
        }
        return TAKE_FD(fd);
}

typedef struct Listener {
        Link *link;
        void (*serve)(Link *link, int fd);
        int fd;
        size_t connections;
} Listener;

typedef struct Accepted {
        Listener *listener;
        int fd;
} Accepted;

static void run_accepted(void *userdata) {
        auto_free Accepted *accepted = userdata;

        accepted->listener->serve(accepted->listener->link, accepted->fd);
        fd_close(&accepted->fd);
        accepted->listener->connections--;
}

static void accept_forever(void *userdata) {
        Listener *listener = userdata;

        for (;;) {
                (void) task_wait_fd(listener->fd, EPOLLIN, NEVER);
                auto_fd int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
                if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)
                        task_sleep(RETRY_DELAY);

                Accepted *accepted =
                        fd >= 0 && listener->connections < CONNECTIONS_MAX ? malloc(sizeof(Accepted)) : NULL;
                if (accepted && task_spawn(run_accepted, accepted, NULL) >= 0) {
                        *accepted = (Accepted) { listener, TAKE_FD(fd) };
                        listener->connections++;
                } else
                        free(accepted);
        }
}

int serve_connections(int fd, void (*serve)(Link *link, int fd), Link *link) {
        Listener *listener = malloc(sizeof(Listener));
        if (!listener)
                return -ENOMEM;

        *listener = (Listener) { link, serve, .fd = fd };
        int r = fcntl(fd, F_SETFL, O_NONBLOCK) < 0 ? negative_errno()
                                                   : task_spawn(accept_forever, listener, NULL);
        if (r < 0)
                free(listener);
        return r;
}

static bool use_identity(SSL_CTX *context, const char *identity) {
        const char *path = FORMAT(RACK_RUNTIME "/%s.pem", identity);

        return SSL_CTX_use_certificate_chain_file(context, path) &&
               SSL_CTX_use_PrivateKey_file(context, path, SSL_FILETYPE_PEM);
}

SSL_CTX *tls_context_new(const char *identity, X509_STORE *cas) {
        auto_cleanup(SSL_CTX_freep) SSL_CTX *context = SSL_CTX_new(TLS_method());

        if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
            (identity && !use_identity(context, identity)) ||
            (!cas && !SSL_CTX_load_verify_file(context, RACK_CA_CERTIFICATE))) {
                ERR_clear_error();
                return NULL;
        }

        if (cas)
                SSL_CTX_set1_cert_store(context, cas);
        relay_configure(context);
        SSL_CTX_set_num_tickets(context, 0);
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
        return TAKE_PTR(context);
}

int tls_start(SSL_CTX *context, int fd, const char *peer_name, usec_t deadline, SSL **ret, Fault *fault) {
        auto_cleanup(SSL_freep) SSL *tls = context ? SSL_new(context) : NULL;

        if (!tls || !SSL_set_fd(tls, fd) || (peer_name && !SSL_set1_host(tls, peer_name)))
                return -ENOMEM;

        /* A server behind a shared address is found by its name. TLS allows no address there. */
        if (peer_name && !host_is_address(peer_name) && !SSL_set_tlsext_host_name(tls, peer_name))
                return -ENOMEM;

        (peer_name ? SSL_set_connect_state : SSL_set_accept_state)(tls);
        int r = relay_handshake(tls, deadline);
        if (r < 0 && SSL_get_verify_result(tls) != X509_V_OK)
                return fail(fault, FAULT_UNAVAILABLE, "its certificate is not accepted: %s",
                            X509_verify_cert_error_string(SSL_get_verify_result(tls)));
        if (r >= 0)
                *ret = TAKE_PTR(tls);
        return r;
}

static int transfer(SSL *tls, char *data, size_t size, bool sends, usec_t deadline) {
        while (size > 0) {
                int count = sends ? SSL_write(tls, data, (int) size) : SSL_read(tls, data, (int) size);
                int r = count > 0 ? 0 : relay_await(tls, count, deadline);
                if (r < 0)
                        return r;

                data += MAX(count, 0);
                size -= (size_t) MAX(count, 0);
        }
        return 0;
}

int tls_send(SSL *tls, const Buffer *bytes, usec_t deadline) {
        return transfer(tls, (char *) buffer_data(bytes), bytes->size, true, deadline);
}

int tls_receive(SSL *tls, void *out, size_t size, usec_t deadline) {
        return transfer(tls, out, size, false, deadline);
}

int message_send(SSL *tls, json_t *message, usec_t deadline) {
        auto_json json_t *owned = message;
        auto_buffer Buffer bytes = {};

        int r = owned ? buffer_append(
                                &bytes,
                                &(uint32_t) { htonl((uint32_t) json_dumpb(owned, NULL, 0, JSON_COMPACT)) }, 4)
                      : -ENOMEM;
        if (r >= 0)
                r = buffer_append_json(&bytes, owned);
        return r < 0 ? r : tls_send(tls, &bytes, deadline);
}

int message_receive(SSL *tls, usec_t deadline, json_t **ret) {
        uint32_t length = 0;

        int r = tls_receive(tls, &length, sizeof(length), deadline);
        if (r < 0 || ntohl(length) > MESSAGE_MAX)
                return r < 0 ? r : -EMSGSIZE;

        auto_free char *text = malloc(ntohl(length) + 1);
        r = text ? tls_receive(tls, text, ntohl(length), deadline) : -ENOMEM;
        if (r < 0)
                return r;

        *ret = json_load_untrusted(text, ntohl(length), SIZE_MAX);
        return *ret ? 0 : -EBADMSG;
}
