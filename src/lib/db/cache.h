/* cache.h: answers repeated queries from memory, so that commands, files and ports do not wait for
 * PostgreSQL.
 *
 * A query opts in by giving these columns:
 *
 *   cache_msec        For how long the row may be reused, or null if it may not. Only a row that says yes
 *                     should be kept, so that a refusal always comes from the database.
 *   organization_id   The row is forgotten when that organization or one of its keys changes.
 *   cache_subject     Optional: a sandbox, a volume or an upload, at whose change it is forgotten too.
 *
 * The triggers in src/schema/caches.sql report those changes. Three rules keep the cache from outliving them:
 *
 *   1. It is used only for a short time, its lease, after the listener last proved that it has missed
 * nothing. So a daemon that has lost touch with the database stops trusting what it knows.
 *   2. A change that this daemon commits returns only once its own cache has heard of it.
 *   3. In a rack, a change that takes access away also waits for the length of a lease. By then every other
 *      node has either heard of it or stopped using its cache, and no node has to answer for that. */
#pragma once

#include "lib/db/db.h"
#include "lib/db/listener.h"

/* The channel on which the schema names a subject that has changed. */
#define CACHE_CHANNEL "cache_stale"

/* The most that a query should give as cache_msec. It only bounds how long an unused row takes memory. */
#define CACHE_MSEC "60000"

/* From now on db_cached_row() keeps rows. The listener must listen on CACHE_CHANNEL, and its callback must
 * hand those notifications, and its reconnects, to db_cache_forget(). */
int db_cache_start(Db *db, DbListener *listener);

/* With NULL, it forgets everything. */
void db_cache_forget(Db *db, const char *subject);

/* As db_row(). The row may be shared with other tasks, so nothing in it may be changed. Within a transaction,
 * and in a daemon that has started no cache, this always asks the database. The text must be a literal. */
int db_cached_row(Db *db, json_t **row, const Query *query);
