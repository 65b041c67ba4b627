/* connection.h: one libpq connection, driven without blocking. Private to the db library. */
#pragma once

#include <libpq-fe.h>

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/db/query.h"

typedef struct Connection {
        PGconn *server;
        json_t *prepared; /* The names of statements, by their text. */
} Connection;

void connection_done(Connection *connection);

/* Both give -ENOLINK when the server cannot be reached; the connection is then of no more use. */
int connection_open(Connection *ret);

/* Returns the number of rows found or changed. A statement with parameters is parsed once for each
 * connection; without any, the text may hold several statements. */
int connection_run(Connection *connection, const Query *query, json_t **ret_rows);
