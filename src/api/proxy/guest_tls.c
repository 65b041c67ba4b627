/* guest_tls.c: a task relays between the guest and a socket pair, so that the proxy and the tunnel need know
 * nothing of TLS. */
#include "api/proxy/guest_tls.h"

#include <sys/socket.h>

#include "lib/base/text.h"
#include "lib/net/relay.h"

typedef struct Wrapping {
        SSL *tls;
        int guest, plain;
} Wrapping;

static void wrapping_free(Wrapping *wrapping) {
        SSL_free(wrapping->tls);
        fd_close(&wrapping->guest);
        fd_close(&wrapping->plain);
        free(wrapping);
}

DEFINE_CLEANUP(Wrapping *, wrapping_free)

static SSL *new_client(int fd, const char *host) {
        static thread_local SSL_CTX *context;

        if (!context) {
                context = SSL_CTX_new(TLS_client_method());
                if (!context)
                        return NULL;
                relay_configure(context);
        }

        SSL *tls = SSL_new(context);
        if (!tls || !SSL_set_fd(tls, fd)) {
                SSL_free(tls);
                return NULL;
        }
        (void) SSL_set_tlsext_host_name(tls, FORMAT("%.*s", (int) strcspn(host, ":"), host));
        SSL_set_connect_state(tls);
        return tls;
}

static void run_relay(void *userdata) {
        auto_cleanup(wrapping_freep) Wrapping *wrapping = userdata;

        relay_run(wrapping->tls, wrapping->plain);
}

int guest_tls_begin(Channel *channel, const char *host) {
        auto_cleanup(wrapping_freep) Wrapping *wrapping = malloc(sizeof(Wrapping));
        AgentLink *link = &channel->call.link;
        int ends[2];

        if (!wrapping)
                return -ENOMEM;
        *wrapping = (Wrapping) { .guest = TAKE_FD(link->fd), .plain = -EBADF };
        wrapping->tls = new_client(wrapping->guest, host);
        if (!wrapping->tls)
                return -ENOMEM;

        /* In TLS the client speaks first. */
        int r = link->input.size > link->consumed
                        ? -EPROTO
                        : relay_handshake(wrapping->tls, after(channel->caller->service->guest_timeout));
        if (r >= 0)
                r = checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends));
        if (r < 0)
                return r;

        link->fd = ends[0];
        wrapping->plain = ends[1];
        r = task_spawn(run_relay, wrapping, NULL);
        if (r >= 0)
                TAKE_PTR(wrapping);
        return r;
}
