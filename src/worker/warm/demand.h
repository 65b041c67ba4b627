/* demand.h: how many VMs of each snapshot the recent creates would have liked to find ready.
 *
 * The number rises by one with each create that had to restore its own VM, so it settles where a refill
 * keeps up with the creates. It falls once a period. A single create asks for nothing, because many templates
 * are used only once. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/uuid.h"

#define DEMAND_PERIOD (2 * MINUTE)
#define DEMAND_SIZE_MAX 64
#define DEMANDS_MAX 16

typedef struct Demand {
        Uuid snapshot;
        int64_t size;
        int64_t creates; /* In this period. */
        bool has_missed; /* The same. */
        usec_t period_ends_at, used_at;
} Demand;

/* Tenants choose the templates and the shapes, so the snapshot that was used longest ago makes way. */
typedef struct Demands {
        Demand all[DEMANDS_MAX];
} Demands;

/* The times are on the monotonic clock. */
void demands_note_create(Demands *demands, const Uuid *snapshot, bool has_missed, usec_t time);

/* Ends the periods that are over. Returns when a size may next fall, or NEVER. */
usec_t demands_age(Demands *demands, usec_t time);

int64_t demands_size(const Demands *demands, const char *snapshot);

/* What one demand asks of the memory, and the VMs that it gets. */
typedef struct Claim {
        int64_t wanted, memory_mib;
        int64_t granted;
} Claim;

/* Shares the memory out evenly. What one claim leaves goes to the others. */
void claims_settle(Claim *claims, size_t count, int64_t room_mib);
