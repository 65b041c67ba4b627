/* login.h: opening a session on a PostgreSQL server for a local user, over TLS that is verified by name.
 *
 * The bundled server knows a role by its certificate, and the operator's either so or by its password. Only
 * space-link has those, so no daemon can be another. */
#pragma once

#include "link/servers.h"
#include "link/wire.h"

/* Set fd to -EBADF, and leave the rest zero. */
typedef struct Session {
        int fd;
        SSL *tls;
        Buffer greeting; /* What the client must get before the rest of the server's bytes. */
} Session;

void session_done(Session *session);

/* The user is one of DATABASE_ROLES. A server that was reached and will not do gives FAULTED. */
int session_open(const Server *server, const char *user, const Startup *startup, Session *session,
                 Fault *fault);
