/* db.h: PostgreSQL for tasks. Rows come back as JSON objects.
 *
 * When the server goes away, a statement or a whole transaction is sent again on a new connection, so each
 * must be safe to repeat: the first try may have committed. After the pool's timeout, it fails with
 * -ENOLINK. A row that its organization's quota for records has no room for gives -EDQUOT. Other errors are
 * logged here and give -EIO.
 *
 * Parties (see task.h) share the connections as they do any semaphore, and an eighth of them is reserved for
 * parties that hold none. Tasks that work for anonymous clients can have only half between them. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/db/query.h"

typedef struct Db Db;

/* From a task. It connects as the role named after the process's user: at once, so that a first burst of work
 * finds its connections ready, and again whenever one is missing. */
int db_new(size_t max_connections, usec_t timeout, Db **ret);

/* From now on a result that would take more memory than this fails with -EOVERFLOW, as does its transaction.
 */
void db_limit_results(Db *db, size_t size_max);

/* Returns the number of rows that the statement changed. */
int db_exec(Db *db, const Query *query);

/* For a statement whose outcome the caller does not need. In a transaction it saves a round trip: it goes out
 * with the next statement or the commit, which then reports its error. The text must be a literal. */
int db_queue(Db *db, const Query *query);

/* Returns 1 and the first row, or 0 and NULL. Releases what *row held before, so that a retry leaks nothing.
 */
int db_row(Db *db, json_t **row, const Query *query);
int db_rows(Db *db, json_t **rows, const Query *query);

/* For a page of a list, outside a transaction. If the result is over the limit, this gives its first rows. */
int db_first_rows(Db *db, json_t **rows, bool *ret_has_more, const Query *query);

/* Commits if the body returns zero or more, which is passed on. The body's queries, and those of a nested
 * call, join the transaction. It should wait for nothing but the database. */
int db_transact(Db *db, int (*body)(void *userdata), void *userdata);
