/* probe.h: finding the database. It looks at every server that might be it, and takes the one that accepts
 * writes and has the highest epoch. Nothing is decided here: only an operator's command raises the epoch. */
#pragma once

#include "link/wire.h"

typedef struct Probe {
        LIST_ENTRY(Probe) entry;
        Link *link;
        Endpoint endpoint;
        Name address;
        bool is_own; /* This node's server. */
        bool has_looked, is_writable;
        int64_t epoch;
} Probe;

int probes_start(Link *link);

/* NULL if there is none by the deadline. It is valid until the task next waits. */
const Probe *probes_await_primary(Link *link, usec_t deadline);

/* A node's address. One that has just joined is waited for. NULL for a stranger. */
const char *probes_find_node(Link *link, const char *node);
