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
        bool is_own;     /* This node's server. */
        bool is_foreign; /* It has had another rack's database, and the log has said so. */
        bool was_polled, is_writable;
        int64_t epoch;
} Server;

int servers_start(Link *link);

/* NULL if there is none by the deadline. The server is valid until the task next waits. */
const Server *servers_await_primary(Link *link, usec_t deadline);

/* NULL for a node that is not in the rack. It waits for a poll or two first, in case the node has just
 * joined. */
const char *node_address(Link *link, const char *node);
