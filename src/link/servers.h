/* servers.h: finding the rack's database. space-link polls every server that might be it, and uses the one
 * that accepts writes and has the highest epoch. There is no election: only an operator's command raises the
 * epoch. */
#pragma once

#include "link/transport.h"

typedef struct Server {
        LIST_ENTRY(Server) entry;
        Link *link;
        Endpoint endpoint;
        Name address;
        Name number;       /* By which its poll asks the tunnel for it. */
        char problem[256]; /* The last that the log was told of. */
        bool is_own;       /* This node's server. */
        bool was_polled, is_writable;
        int64_t epoch;
} Server;

int servers_start(Link *link);

/* NULL if no server has that number any more. */
Server *servers_find(const Link *link, const char *number);

bool server_takes_passwords(const Server *server);

/* Logs why a server is not used, unless that has been said already. The server may be NULL. */
void server_report(Server *server, const char *problem);

/* NULL if there is none by the deadline. The server is valid until the task next waits. */
const Server *servers_await_primary(Link *link, usec_t deadline);

/* NULL for a node that is not in the rack. It waits for a poll or two first, in case the node has just
 * joined. */
const char *node_address(Link *link, const char *node);
