/* tunnel.c: identifies the calling daemon by its user, and relays its connection to the primary server. */
#include "link/tunnel.h"

#include <pwd.h>
#include <sys/socket.h>

#include "lib/net/relay.h"
#include "link/servers.h"

#define PRIMARY_TIMEOUT (2 * SEC)

typedef struct Tunnel {
        LIST_ENTRY(Tunnel) entry;
        int fd;
} Tunnel;

static int identify(int fd, Name *ret) {
        struct ucred peer;

        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t) { sizeof(peer) }) < 0)
                return negative_errno();

        const struct passwd *user = getpwuid(peer.uid);
        if (!user || !STR_IN_SET(user->pw_name, DATABASE_ROLES))
                return -EPERM;
        text_set(ret->text, "%s", user->pw_name);
        return 0;
}

/* Sends PostgreSQL's SSLRequest, which must come before the TLS handshake. */
static int ask_for_tls(int fd, usec_t deadline) {
        auto_buffer Buffer request = {};
        char answer = 0;

        int r = buffer_append(&request, "\0\0\0\x08\x04\xd2\x16\x2f", 8);
        if (r >= 0)
                r = task_send(fd, &request, deadline);
        if (r >= 0)
                r = task_read_exactly(fd, &answer, 1, deadline);
        return r < 0 ? r : answer == 'S' ? 0 : -EPROTO;
}

void tunnel_serve(Link *link, int fd) {
        auto_cleanup(SSL_freep) SSL *tls = NULL;
        Name role;

        const Server *found =
                identify(fd, &role) < 0 ? NULL : servers_await_primary(link, after(PRIMARY_TIMEOUT));
        if (!found)
                return;

        /* A copy, since the server may be dropped from the list while this task waits. */
        Server primary = *found;
        usec_t deadline = after(DIAL_TIMEOUT);
        auto_cleanup(SSL_CTX_freep) SSL_CTX *context =
                tls_context_new(role.text, field_text(link->directory, "database_ca"));
        auto_fd int upstream = tcp_connect(primary.address.text, primary.endpoint.port, deadline);
        if (upstream < 0 || ask_for_tls(upstream, deadline) < 0 ||
            tls_start(context, upstream, primary.endpoint.host, deadline, &tls) < 0 || link->primary != found)
                return;

        Tunnel tunnel = { .fd = upstream };
        LIST_INSERT_HEAD(&link->tunnels, &tunnel, entry);
        relay_run(tls, fd);
        LIST_REMOVE(&tunnel, entry);
}

void tunnels_cut(Link *link) {
        const Tunnel *tunnel;

        LIST_FOREACH(tunnel, &link->tunnels, entry)
                (void) shutdown(tunnel->fd, SHUT_RDWR);
}
