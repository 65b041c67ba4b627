/* peer.c: finds a connection's address. One that was passed on is in the abstract name of the other end's
 * socket, which reads "peer <address> <a new UUID>". */
#include "lib/base/peer.h"

#include <arpa/inet.h>
#include <sys/un.h>

#include "lib/base/uuid.h"

#define NAME_PREFIX "peer "

Name peer_address(int fd) {
        union {
                struct sockaddr any;
                struct sockaddr_in v4;
                struct sockaddr_in6 v6;
                struct sockaddr_un local;
                char terminated[sizeof(struct sockaddr_un) + 1];
        } peer = { .terminated = {} };
        Name address = { "unknown" };

        if (getpeername(fd, &peer.any, &(socklen_t) { sizeof(peer.local) }) < 0)
                return address;

        if (peer.any.sa_family == AF_UNIX) {
                const char *passed = startswith(peer.local.sun_path + 1, NAME_PREFIX);
                if (passed)
                        text_set(address.text, "%.*s", (int) strcspn(passed, " "), passed);
        } else if (peer.any.sa_family == AF_INET)
                inet_ntop(AF_INET, &peer.v4.sin_addr, address.text, sizeof(address.text));
        else if (IN6_IS_ADDR_V4MAPPED(&peer.v6.sin6_addr))
                inet_ntop(AF_INET, &peer.v6.sin6_addr.s6_addr[12], address.text, sizeof(address.text));
        else {
                memset(&peer.v6.sin6_addr.s6_addr[8], 0, 8);
                inet_ntop(AF_INET6, &peer.v6.sin6_addr, address.text, sizeof(address.text));
        }
        return address;
}

int peer_pass_on(int fd, const Name *address) {
        struct sockaddr_un own = { .sun_family = AF_UNIX };

        text_format(own.sun_path + 1, sizeof(own.sun_path) - 1, NAME_PREFIX "%s %s", address->text,
                    uuid_new().text);
        return checked(bind(fd, (const struct sockaddr *) &own, sizeof(own)));
}
