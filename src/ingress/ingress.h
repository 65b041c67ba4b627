/* ingress.h: space-ingress, which terminates TLS on port 443 for space-api. It trusts nobody.
 *
 *   main.c          the processes, which all accept from one socket
 *   certificate.c   the TLS context
 *   connection.c    a client's connection. HTTP/1.1 is passed on as bytes, and is not parsed here
 *   http2.c         a connection that speaks HTTP/2
 *   stream.c        one of its requests, which goes on to the server in HTTP/1.1
 *
 * It picks the server's socket by the address at which a connection arrived, and never by what the connection
 * says, so no request can talk its way to the admin routes. It checks its certificate and settings for each
 * connection, and so needs no reload.
 *
 * When there are too many connections, space-api decides which to drop, since only it can tell whether a
 * client has a key. It cannot see a connection before the handshake has ended, after it has hung up itself,
 * or while HTTP/2 has no request under way. Those are called unattended, and here the address that has the
 * most of them loses one. */
#pragma once

#include <openssl/ssl.h>
#include <sys/stat.h>

#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "lib/task/fair_queue.h"
#include "lib/task/socket_pool.h"

/* Each process has its own. */
typedef struct Ingress {
        size_t n_processes; /* They share the limits equally. */
        Secret ticket_secret;
        SSL_CTX *tls;
        struct stat loaded; /* The status of the file from which tls was made. */

        size_t connections, wide_streams;
        SocketPool *idle_servers;
        /* For each peer, first those on which the server has hung up, and then the others from the oldest. */
        FairQueue unattended;
} Ingress;

typedef struct Connection {
        Ingress *ingress;
        int fd;
        Name peer;
        const char *server_path;
        FairEntry unattended;
} Connection;

/* certificate.c */
void certificate_reload(Ingress *ingress);

/* connection.c */
int connections_start(Ingress *ingress);

/* The entry is the connection's own, or that of one of its streams. If the entry has to give way, the whole
 * connection is shut down. */
void become_unattended(Connection *connection, FairEntry *entry);
void note_server_hangup(Connection *connection, FairEntry *entry);

/* It waits for a server that is restarting, for as long as the entry stays unattended. */
int connect_server(Connection *connection, FairEntry *entry);

/* http2.c */
void http2_run(Connection *connection, SSL *tls);
