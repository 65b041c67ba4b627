/* lease.h: keeps a sandbox from idling while something that has no session goes on in it. */
#pragma once

#include "lib/service/service.h"

typedef struct Lease {
        Service *service;
        Uuid sandbox;
        Waiter entry;
        usec_t renew_at;
} Lease;

/* Writes nothing yet: most calls end before any idle time could. */
void lease_begin(Lease *lease, Service *service, const Uuid *sandbox);
/* To be called by renew_at. */
void lease_keep(Lease *lease);
/* Restarts the idle clock. Accepts one that was never begun. */
void lease_done(Lease *lease);
