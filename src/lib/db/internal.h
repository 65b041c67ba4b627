/* internal.h: what db.c and cache.c share. */
#pragma once

#include "lib/db/connection.h"
#include "lib/db/db.h"
#include "lib/task/semaphore.h"

typedef struct Cache Cache;

typedef struct Slot {
        Connection connection;
        Task *owner;
        Name party; /* The one that had it last. */
} Slot;

struct Db {
        usec_t timeout;
        size_t result_size_max;
        Cache *cache;
        Semaphore free_slots, anonymous_turns;
        size_t n_slots;
        Slot slots[];
};

bool db_is_in_transaction(Db *db);

/* Waits until a change that has just been committed may be acknowledged. Accepts NULL. */
void cache_settle(Cache *cache, Staleness staleness);
