/* connection.h: one libpq connection, driven without blocking. Private to the db library. */
#pragma once

#include <libpq-fe.h>

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/db/query.h"

DEFINE_CLEANUP(PGconn *, PQfinish)

/* Both give -ENOLINK when the server cannot be reached; the connection is then of no more use. */
int connection_open(PGconn **ret);

/* Returns the number of rows found or changed. Without parameters, the text may hold several statements. */
int connection_run(PGconn *connection, const Query *query, json_t **ret_rows);
