/* connection.h: one libpq connection, driven without blocking. For the db library, and space-link. */
#pragma once

#include <libpq-fe.h>

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/db/query.h"

#define QUEUED_STATEMENTS_MAX 8

#define RECONNECT_DELAY_FIRST (10 * MSEC)

/* What a connection's own statements have done to the rows that daemons cache. See cache.h. */
typedef enum Staleness {
        STALE_NOTHING,
        STALE_STATE,
        STALE_ACCESS, /* They may have taken some away. */
} Staleness;

/* It must not move while it is open. */
typedef struct Connection {
        PGconn *server;
        json_t *prepared; /* The names of statements, by their text. */
        const char *queued[QUEUED_STATEMENTS_MAX];
        size_t n_queued;
        Staleness staleness; /* The worst since its owner last cleared this. */
} Connection;

/* Set the limit, and leave the rest zero. */
typedef struct Rows {
        size_t size_max; /* Of the rows in memory. Zero for no limit. */
        size_t size;
        json_t *array; /* The caller releases it, also after a failure. */
} Rows;

void connection_done(Connection *connection);

/* All give -ENOLINK when the server cannot be reached; the connection is then of no more use. */
int connection_open(Connection *ret);
int connection_open_with(const char *options, usec_t deadline, Connection *ret);

/* For a program's start: has connection_open() use these options of libpq's in place of its own. */
void connection_redirect(const char *options);

/* Sleeps for the delay, and makes it longer for the next time. */
void connection_back_off(usec_t *delay);

/* The statement goes out with the next one that is run, which fails if this one does. Its text must last
 * until then. */
int connection_queue(Connection *connection, const Query *query);

/* Returns the number of rows found or changed. A statement is parsed once for each connection. Without
 * parameters, the text may hold several. */
int connection_run(Connection *connection, const Query *query, json_t **ret_rows);

/* The same with a limit. A row that would pass it gives -EOVERFLOW, with the rows before it, and closes the
 * connection, so that the server does not spend time on the rest. */
int connection_fetch(Connection *connection, const Query *query, Rows *ret_rows);
