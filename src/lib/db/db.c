/* db.c: the pool of connections, retries and transactions. */
#include "lib/db/db.h"

#include "lib/base/monitor.h"
#include "lib/db/internal.h"
#include "lib/task/offload.h"
#include "lib/task/stopwatch.h"

int db_new(size_t max_connections, usec_t timeout, Db **ret) {
        Db *db = calloc(1, sizeof(Db) + max_connections * sizeof(Slot));
        if (!db)
                return -ENOMEM;

        db->timeout = timeout;
        db->n_slots = db->free_slots.limit = max_connections;
        db->free_slots.reserved = max_connections > 2 ? MAX(max_connections / 8, 1) : 0;
        db->anonymous_turns.limit = MAX(max_connections / 2, 1);
        for (size_t i = 0; i < max_connections && connection_open(&db->slots[i].connection) >= 0; i++)
                continue;

        *ret = db;
        return 0;
}

void db_limit_results(Db *db, size_t size_max) {
        db->result_size_max = size_max;
}

static Slot *find_slot(Db *db, const Task *owner) {
        IN_MONITOR;
        for (size_t i = 0; i < db->n_slots; i++)
                if (db->slots[i].owner == owner)
                        return &db->slots[i];
        return NULL;
}

bool db_is_in_transaction(Db *db) {
        return find_slot(db, task_current());
}

typedef int (*Work)(Connection *connection, void *userdata);

/* A result that is over the limit closes its connection, and a new one is slow until it has prepared its
 * statements. Each party keeps to its own connections where it can, so that it bears that cost itself. */
static Slot *choose_free_slot(Db *db, const char *party) {
        Slot *open = NULL;

        for (Slot *slot = db->slots; slot < db->slots + db->n_slots; slot++) {
                if (slot->owner)
                        continue;
                if (streq(slot->party.text, party))
                        return slot;
                if (!open && slot->connection.server)
                        open = slot;
        }
        return open ?: find_slot(db, NULL);
}

static Slot *take_free_slot(Db *db) {
        IN_MONITOR;
        Slot *slot = choose_free_slot(db, task_party());

        slot->owner = task_current();
        text_set(slot->party.text, "%s", task_party());
        return slot;
}

static int work_in_free_slot(Db *db, Work work, void *userdata, Staleness *staleness) {
        Slot *slot = take_free_slot(db);

        int r = slot->connection.server ? 0 : connection_open(&slot->connection);
        if (r >= 0)
                r = work(&slot->connection, userdata);
        *staleness = MAX(*staleness, slot->connection.staleness);
        slot->connection.staleness = STALE_NOTHING;
        if (r == -ENOLINK || PQtransactionStatus(slot->connection.server) != PQTRANS_IDLE)
                connection_done(&slot->connection);

        IN_MONITOR;
        slot->owner = NULL;
        return r;
}

/* Runs the work with a connection of this task's own, again and again while the server is away. */
static int work_until_answered(Db *db, Work work, void *userdata, Staleness *staleness) {
        usec_t deadline = after(db->timeout);

        for (usec_t delay = RECONNECT_DELAY_FIRST;; connection_back_off(&delay)) {
                auto_permit Permit anonymous = {}, slot = {};

                if ((task_anonymous_client() &&
                     semaphore_acquire(&db->anonymous_turns, deadline, &anonymous) < 0) ||
                    semaphore_acquire(&db->free_slots, deadline, &slot) < 0)
                        return -ENOLINK;

                int r = work_in_free_slot(db, work, userdata, staleness);
                if (r != -ENOLINK || monotonic() >= deadline)
                        return r;
        }
}

static int with_connection(Db *db, Work work, void *userdata) {
        Staleness staleness = STALE_NOTHING;

        int r = work_until_answered(db, work, userdata, &staleness);
        cache_settle(db->cache, staleness);
        return r;
}

typedef struct Statement {
        const Query *query;
        Rows *ret_rows;
} Statement;

/* In a transaction the connection is closed if an earlier result was over the limit. */
static int run_statement(Connection *connection, void *userdata) {
        const Statement *statement = userdata;

        return connection->server ? connection_fetch(connection, statement->query, statement->ret_rows)
                                  : -EOVERFLOW;
}

static int run(Db *db, const Query *query, Rows *ret_rows) {
        IN_STAGE(STAGE_DATABASE);
        Statement statement = { query, ret_rows };
        Slot *transaction = find_slot(db, task_current());

        return transaction ? run_statement(&transaction->connection, &statement)
                           : with_connection(db, run_statement, &statement);
}

int db_exec(Db *db, const Query *query) {
        return run(db, query, NULL);
}

int db_queue(Db *db, const Query *query) {
        IN_STAGE(STAGE_DATABASE);
        Slot *transaction = find_slot(db, task_current());

        if (transaction && !transaction->connection.server)
                return -EOVERFLOW;

        int r = transaction ? connection_queue(&transaction->connection, query) : db_exec(db, query);
        return MIN(r, 0);
}

/* Without ret_has_more, a result that is over the limit is a failure. */
int db_first_rows(Db *db, json_t **rows, bool *ret_has_more, const Query *query) {
        Rows found = { .size_max = db->result_size_max };

        int r = run(db, query, &found);
        auto_large_json json_t *array = found.array;
        if (r < 0 && !(r == -EOVERFLOW && ret_has_more && json_array_size(array) > 0))
                return r;

        if (ret_has_more)
                *ret_has_more = r < 0;
        json_decref(*rows);
        *rows = TAKE_PTR(array);
        return (int) json_array_size(*rows);
}

int db_rows(Db *db, json_t **rows, const Query *query) {
        return db_first_rows(db, rows, NULL, query);
}

int db_row(Db *db, json_t **row, const Query *query) {
        auto_json json_t *rows = NULL;
        int r = db_rows(db, &rows, query);
        if (r < 0)
                return r;

        json_decref(*row);
        *row = json_incref(json_array_get(rows, 0));
        return *row != NULL;
}

typedef struct Transaction {
        int (*body)(void *userdata);
        void *userdata;
} Transaction;

static int run_transaction(Connection *connection, void *userdata) {
        const Transaction *transaction = userdata;

        int r = connection_queue(connection, SQL("BEGIN"));
        if (r < 0)
                return r;

        Stage outer = stage_enter(STAGE_OWN);
        int result = transaction->body(transaction->userdata);
        stage_return(&outer);
        if (result == -ENOLINK)
                return result;
        if (!connection->server)
                return result < 0 ? result : -EOVERFLOW;
        if (result >= 0 && PQtransactionStatus(connection->server) == PQTRANS_INERROR)
                result = -EIO; /* COMMIT would roll back, and report success. */

        r = connection_run(connection, SQL(result < 0 ? "ROLLBACK" : "COMMIT"), NULL);
        return result >= 0 && r < 0 ? r : result;
}

int db_transact(Db *db, int (*body)(void *userdata), void *userdata) {
        if (db_is_in_transaction(db))
                return body(userdata);

        IN_STAGE(STAGE_DATABASE);
        return with_connection(db, run_transaction, &(Transaction) { body, userdata });
}
