/* main.c: space-link's start: it serves the other nodes, the database's socket and its own methods. See
 * link.h. */
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "lib/base/log.h"
#include "lib/task/daemon.h"
#include "link/peer.h"
#include "link/servers.h"
#include "link/tunnel.h"
#include "link/witness.h"

static int method_describe(void *userdata, const json_t *, IpcReply *reply, Fault *) {
        const Link *link = userdata;

        reply->body = json_pack("{sO ss?}", "directory", link->directory, "database",
                                link->primary ? link->primary->endpoint.host : NULL);
        return reply->body ? 0 : -ENOMEM;
}

static int start(void *userdata) {
        static const IpcMethod methods[] = {
                { LINK_METHOD("Dial"), method_dial, { "space-api", "space-builder" } },
                { LINK_METHOD("Call"), method_call, { "space-api" } },
                { .name = LINK_METHOD("Describe"), .handler = method_describe },
                {},
        };
        Link *link = userdata;

        link->member = json_load_file(MEMBER_FILE, 0, NULL);
        link->passwords = json_load_file(DATABASE_PASSWORDS_FILE, 0, NULL);
        link->tls = tls_context_new("node", NULL);
        witness_start(link);

        int r = link->member && link->tls ? servers_start(link) : -ENOKEY;
        for (int fd = SD_LISTEN_FDS_START; r >= 0 && fd < SD_LISTEN_FDS_START + sd_listen_fds(false); fd++)
                if (sd_is_socket_inet(fd, AF_UNSPEC, SOCK_STREAM, true, LINK_PORT) > 0)
                        r = serve_connections(fd, peer_serve, link);
                else if (sd_is_socket_unix(fd, SOCK_STREAM, true, DATABASE_TUNNEL "/.s.PGSQL.5432", 0) > 0)
                        r = serve_connections(fd, tunnel_serve, link);
        if (r >= 0)
                r = ipc_serve(methods, link);
        return r < 0 ? log_errno(r, "Cannot serve") : 0;
}

int main(void) {
        Link link = {};

        return daemon_run(start, &link);
}
