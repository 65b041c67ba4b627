/* db.c: the connection pool, retries, transactions and notifications. See db.h. */
#include "lib/db/db.h"

#include "lib/db/connection.h"
#include "lib/task/stopwatch.h"
#include "lib/task/task.h"

#define RETRY_FIRST (10 * MSEC)
#define RETRY_MAX (500 * MSEC)

typedef struct Slot {
        Connection connection;
        Task *owner;
} Slot;

struct Db {
        usec_t patience;
        WaitQueue waiting;
        size_t n_slots;
        Slot slots[];
};

int db_new(size_t max_connections, usec_t patience, Db **ret) {
        Db *db = calloc(1, sizeof(Db) + max_connections * sizeof(Slot));
        if (!db)
                return -ENOMEM;

        db->patience = patience;
        db->n_slots = max_connections;
        for (size_t i = 0; i < max_connections && connection_open(&db->slots[i].connection) >= 0; i++)
                continue;

        *ret = db;
        return 0;
}

static Slot *find_slot(Db *db, const Task *owner) {
        for (size_t i = 0; i < db->n_slots; i++)
                if (db->slots[i].owner == owner)
                        return &db->slots[i];
        return NULL;
}

static void back_off(usec_t *delay) {
        task_sleep(*delay);
        *delay = MIN(*delay * 2, RETRY_MAX);
}

/* Runs the work with a connection of this task's own, again and again while the server is away. */
static int with_connection(Db *db, int (*work)(Connection *connection, void *userdata), void *userdata) {
        usec_t deadline = after(db->patience), delay = RETRY_FIRST;

        for (;;) {
                Slot *slot = find_slot(db, NULL);
                if (!slot) {
                        if (wait_queue_wait(&db->waiting, deadline) < 0)
                                return -ENOLINK;
                        continue;
                }

                slot->owner = task_current();
                int r = slot->connection.server ? 0 : connection_open(&slot->connection);
                if (r >= 0)
                        r = work(&slot->connection, userdata);
                if (r == -ENOLINK || PQtransactionStatus(slot->connection.server) != PQTRANS_IDLE)
                        connection_done(&slot->connection);
                slot->owner = NULL;
                wait_queue_wake(&db->waiting);

                if (r != -ENOLINK || monotonic() >= deadline)
                        return r;
                back_off(&delay);
        }
}

typedef struct Statement {
        const Query *query;
        json_t **ret_rows;
} Statement;

static int run_statement(Connection *connection, void *userdata) {
        const Statement *statement = userdata;
        return connection_run(connection, statement->query, statement->ret_rows);
}

static int run(Db *db, const Query *query, json_t **ret_rows) {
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

        int r = transaction ? connection_queue(&transaction->connection, query) : db_exec(db, query);
        return MIN(r, 0);
}

int db_rows(Db *db, json_t **rows, const Query *query) {
        json_t *found = NULL;
        int r = run(db, query, &found);
        if (r < 0)
                return r;

        json_decref(*rows);
        *rows = found;
        return (int) json_array_size(found);
}

int db_row(Db *db, json_t **row, const Query *query) {
        auto_json json_t *rows = NULL;
        int r = run(db, query, &rows);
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
        if (result >= 0 && PQtransactionStatus(connection->server) == PQTRANS_INERROR)
                result = -EIO; /* COMMIT would roll back, and report success. */

        r = connection_run(connection, SQL(result < 0 ? "ROLLBACK" : "COMMIT"), NULL);
        return result >= 0 && r < 0 ? r : result;
}

int db_transact(Db *db, int (*body)(void *userdata), void *userdata) {
        if (find_slot(db, task_current()))
                return body(userdata);

        IN_STAGE(STAGE_DATABASE);
        return with_connection(db, run_transaction, &(Transaction) { body, userdata });
}

typedef struct Listener {
        const char *statement;
        DbNotify notify;
        void *userdata;
} Listener;

static void relay_notifications(const Listener *listener, PGconn *connection) {
        listener->notify(NULL, NULL, listener->userdata);
        do
                for (PGnotify *n = PQnotifies(connection); n; n = PQnotifies(connection)) {
                        listener->notify(n->relname, n->extra, listener->userdata);
                        PQfreemem(n);
                }
        while (task_wait_fd(PQsocket(connection), EPOLLIN, NEVER) >= 0 && PQconsumeInput(connection));
}

static void listen_forever(void *userdata) {
        auto_free Listener *listener = userdata;

        for (usec_t delay = RETRY_FIRST;; back_off(&delay)) {
                auto_cleanup(connection_done) Connection connection = {};
                if (connection_open(&connection) < 0 ||
                    connection_run(&connection, SQL(listener->statement), NULL) < 0)
                        continue;

                relay_notifications(listener, connection.server);
                delay = RETRY_FIRST;
        }
}

int db_listen(const char *statement, DbNotify notify, void *userdata) {
        Listener *listener = malloc(sizeof(Listener));
        if (!listener)
                return -ENOMEM;

        *listener = (Listener) { statement, notify, userdata };
        int r = task_spawn(listen_forever, listener, NULL);
        if (r < 0)
                free(listener);
        return r;
}
