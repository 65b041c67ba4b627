/* link.h: the state of space-link, a rack's only way between nodes and to its database. It runs only in a
 * rack.
 *
 * Trusts: the kernel's word on which daemon is calling, and peers that show a node's certificate from the
 * rack's CA. Of the bytes that it carries, it reads only a database session's login. */
#pragma once

#include <openssl/ssl.h>

#include "lib/rack/rack.h"
#include "lib/task/task.h"

DEFINE_CLEANUP(SSL *, SSL_free)
DEFINE_CLEANUP(SSL_CTX *, SSL_CTX_free)

#define DIAL_TIMEOUT (4 * SEC)

typedef struct Link {
        json_t *member;    /* The contents of MEMBER_FILE. */
        json_t *directory; /* The last row of rack_directory, which is kept across restarts. */
        json_t *testimony; /* See witness.h. NULL if there is none. */
        json_t *passwords; /* The contents of DATABASE_PASSWORDS_FILE. */
        SSL_CTX *tls;      /* With this node's certificate. */

        X509_STORE *database_cas;     /* The rack's CA, and those of the operator's servers. */
        LIST_HEAD(, Server) servers;  /* The PostgreSQL servers that it watches. */
        const struct Server *primary; /* The one in use. NULL while none takes writes. */
        bool has_chosen;              /* Every server has been polled once since the start. */
        WaitQueue polled;             /* Woken after each poll of a server. */
        LIST_HEAD(, Tunnel) tunnels;
        LIST_HEAD(, Resolution) resolutions;
} Link;
