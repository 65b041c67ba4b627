/* cache.c: the lease, and the waits that cache.h describes. The rows are in a RowStore. */
#include "lib/db/cache.h"

#include <inttypes.h>

#include "lib/base/metrics.h"
#include "lib/base/monitor.h"
#include "lib/db/internal.h"
#include "lib/db/row_store.h"
#include "lib/rack/rack.h"
#include "lib/task/stopwatch.h"

/* All nodes of a rack must agree on the first, whatever their releases: it may be shortened for a reader, but
 * the wait of a writer must stay as long as the longest lease of a release that can run beside it. */
#define RACK_LEASE (250 * MSEC)
#define LONE_LEASE (10 * SEC)

/* For clocks that run at slightly different rates. */
#define LEASE_MARGIN (5 * MSEC)

/* While it has rows, a node that stands alone keeps its lease up, so that a client who calls now and then
 * finds it.
 */
#define HEARTBEAT (8 * SEC)
#define HEARTBEATS_FOR_AGING 8

struct Cache {
        DbListener *listener;
        usec_t lease, renewal_asked_at;
        Task *sleeping_task;
        RowStore rows;
};

static void tend_forever(void *userdata) {
        IN_MONITOR;
        Cache *cache = userdata;

        for (unsigned beats = 1;; beats++) {
                while (row_store_is_empty(&cache->rows)) {
                        cache->sleeping_task = task_current();
                        (void) task_park(NEVER);
                }
                task_sleep(HEARTBEAT);
                if (cache->lease > HEARTBEAT)
                        listener_catch_up(cache->listener);
                if (beats % HEARTBEATS_FOR_AGING == 0)
                        row_store_age(&cache->rows);
        }
}

int db_cache_start(Db *db, DbListener *listener) {
        Cache *cache = db->cache = calloc(1, sizeof(Cache));
        if (!cache)
                return -ENOMEM;

        cache->listener = listener;
        cache->lease = rack_own_node() ? RACK_LEASE : LONE_LEASE;
        return task_spawn(tend_forever, cache, NULL);
}

void db_cache_forget(Db *db, const char *subject) {
        IN_MONITOR;
        if (db->cache)
                row_store_note_change(&db->cache->rows, subject);
}

/* A short lease is renewed only by lookups, so an idle daemon stays asleep. */
static bool hold_lease(Cache *cache, usec_t time) {
        usec_t heard_until = listener_heard_until(cache->listener);
        usec_t renews_after = cache->lease > HEARTBEAT ? HEARTBEAT : cache->lease / 3;

        if (time - MAX(heard_until, cache->renewal_asked_at) > renews_after) {
                cache->renewal_asked_at = time;
                listener_catch_up(cache->listener);
        }
        return heard_until > 0 && time - heard_until < cache->lease;
}

void cache_settle(Cache *cache, Staleness staleness) {
        if (!cache || staleness == STALE_NOTHING)
                return;

        IN_STAGE(STAGE_DATABASE);
        if (staleness == STALE_ACCESS && rack_own_node())
                task_sleep(RACK_LEASE + LEASE_MARGIN);
        else
                listener_await_catch_up(cache->listener, after(cache->lease));
}

/* Each text has its length before it, so no two lists of parameters give one name. */
static int name_query(const Query *query, Buffer *ret) {
        int r = buffer_printf(ret, "%p", (const void *) query->text);

        for (const Parameter *p = query->parameters; r >= 0 && p->type != PARAMETER_END; p++)
                r = p->type == PARAMETER_INTEGER ? buffer_printf(ret, " %" PRId64, p->integer)
                    : p->type == PARAMETER_JSON  ? -EINVAL
                    : p->text                    ? buffer_printf(ret, " %zu:%s", strlen(p->text), p->text)
                                                 : buffer_printf(ret, " null");
        return r;
}

/* Returns a new reference to the row, or NULL and the ticket with which it can be stored. */
static json_t *look_up(Cache *cache, const char *name, RowTicket *ret_ticket) {
        IN_MONITOR;
        usec_t time = monotonic();
        json_t *known = hold_lease(cache, time) ? row_store_find(&cache->rows, name, time) : NULL;

        metric_count("space_cache_lookups_total", known ? "result=\"hit\"" : "result=\"miss\"", 1);
        *ret_ticket = row_store_ticket(&cache->rows, time);
        return json_incref(known);
}

int db_cached_row(Db *db, json_t **row, const Query *query) {
        Cache *cache = db->cache;
        auto_buffer Buffer name = {};
        RowTicket ticket;

        if (!cache || db_is_in_transaction(db) || name_query(query, &name) < 0)
                return db_row(db, row, query);

        json_t *known = look_up(cache, buffer_data(&name), &ticket);
        if (known) {
                json_decref(*row);
                *row = known;
                return 1;
        }

        int r = db_row(db, row, query);
        if (r > 0) {
                IN_MONITOR;
                row_store_add(&cache->rows, buffer_data(&name), ticket, *row);
                task_wake(TAKE_PTR(cache->sleeping_task));
        }
        return r;
}
