/* tunnel.c: identifies the calling daemon by its user, and relays its connection to the primary server. */
#include "link/tunnel.h"

#include <netinet/tcp.h>
#include <pwd.h>
#include <sys/socket.h>

#include "lib/net/relay.h"
#include "link/login.h"

#define PRIMARY_TIMEOUT (2 * SEC)
#define POLL_TIMEOUT_MSEC 5000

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

static int receive_startup(int fd, Buffer *bytes, Startup *ret) {
        usec_t deadline = after(DIAL_TIMEOUT);
        char length[4];

        int r = task_read_exactly(fd, length, sizeof(length), deadline);
        if (r < 0)
                return r;

        size_t size = (size_t) wire_number(length) - sizeof(length);
        char *room = size <= STARTUP_SIZE_MAX ? buffer_reserve(bytes, size + 1) : NULL;
        r = room ? task_read_exactly(fd, room, size, deadline) : -EMSGSIZE;
        return r < 0 ? r : startup_parse(room, size, ret);
}

static void refuse(int fd, const char *reason) {
        auto_buffer Buffer message = {};

        if (wire_append_refusal(&message, reason) >= 0)
                (void) task_send(fd, &message, after(DIAL_TIMEOUT));
}

static void carry(Session *session, int fd) {
        if (task_send(fd, &session->greeting, after(DIAL_TIMEOUT)) >= 0)
                relay_run(session->tls, fd);
}

/* Both of these work on a copy of the server, which may be dropped from the list while the task waits. */
static void serve_poll(Link *link, const Startup *startup, int fd) {
        auto_cleanup(session_done) Session session = { .fd = -EBADF };
        const Server *found = servers_find(link, startup->database);
        Fault fault = {};

        if (!found)
                return;

        Server server = *found;
        int r = session_open(&server, startup->user, startup, &session, &fault);
        if (r == FAULTED)
                server_report(servers_find(link, startup->database), fault.message);
        if (r < 0)
                return;

        (void) setsockopt(session.fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int) { POLL_TIMEOUT_MSEC },
                          sizeof(int));
        carry(&session, fd);
}

static void serve_daemon(Link *link, const char *user, const Startup *startup, int fd) {
        auto_cleanup(session_done) Session session = { .fd = -EBADF };
        const Server *found = servers_await_primary(link, after(PRIMARY_TIMEOUT));
        Fault fault = {};

        if (!found)
                return;

        Server primary = *found;
        int r = session_open(&primary, user, startup, &session, &fault);
        if (r == FAULTED)
                refuse(fd, fault.message);
        if (r < 0 || link->primary != found || !streq(found->address.text, primary.address.text))
                return;

        Tunnel tunnel = { .fd = session.fd };
        LIST_INSERT_HEAD(&link->tunnels, &tunnel, entry);
        carry(&session, fd);
        LIST_REMOVE(&tunnel, entry);
}

void tunnel_serve(Link *link, int fd) {
        auto_buffer Buffer bytes = {};
        Startup startup;
        Name user;

        if (identify(fd, &user) < 0 || receive_startup(fd, &bytes, &startup) < 0)
                return;

        if (!startup.is_cancel && !streq(startup.user, user.text))
                refuse(fd, FORMAT("the user %s may log in only as itself", user.text));
        else if (streq(user.text, "space-link"))
                serve_poll(link, &startup, fd);
        else if (!startup.is_cancel && !streq(startup.database, DATABASE_NAME))
                refuse(fd, "this socket leads only to the database \"" DATABASE_NAME "\"");
        else
                serve_daemon(link, user.text, &startup, fd);
}

void tunnels_cut(Link *link) {
        const Tunnel *tunnel;

        LIST_FOREACH(tunnel, &link->tunnels, entry)
                (void) shutdown(tunnel->fd, SHUT_RDWR);
}
