/* connection.c: one connection to PostgreSQL, which waits as a task and never blocks the event loop.
 *
 * A statement is prepared the first time that the connection sees its text. Statements then go out in libpq's
 * pipeline mode, so those that were queued share one round trip with the next. A text that holds several
 * statements and has no parameters is a script, which is sent as it is.
 *
 * Every failure that a second try may get past becomes -ENOLINK, upon which db.c reconnects and repeats. */
#include "lib/db/connection.h"

#include <inttypes.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/rack/rack.h"
#include "lib/task/offload.h"
#include "lib/task/stopwatch.h"
#include "lib/task/task.h"

/* No sequential scans, since a plan that was made for a small table is kept while the table grows. The
 * keepalives free the locks of a node that is cut off. */
#define CONNECTION_OPTIONS(directory)                                                                                \
        "host=" directory " dbname=space sslmode=disable gssencmode=disable client_encoding=UTF8 "                   \
        "options='-c timezone=UTC -c datestyle=ISO -c client_min_messages=warning -c enable_seqscan=off -c jit=off " \
        " -c space.reports_stale=on -c tcp_keepalives_idle=4 -c tcp_keepalives_interval=2 -c tcp_keepalives_count=3 -c tcp_user_timeout=10000'"
#define RECONNECT_DELAY_MAX (500 * MSEC)
#define CONNECT_TIMEOUT (10 * SEC)
#define STATEMENT_TIMEOUT (60 * SEC)
#define RESULT_TYPE_CHANGED "0A000"
#define BECAME_A_STANDBY "25006"
#define RECORDS_OVER_QUOTA "SP001" /* Raised by src/schema/records.sql. */
#define MADE_STATE_STALE "SP002"   /* These two by src/schema/caches.sql. */
#define MADE_ACCESS_STALE "SP003"

/* From pg_type; libpq has no header for them. */
enum {
        TYPE_BOOL = 16,
        TYPE_INT8 = 20,
        TYPE_INT2 = 21,
        TYPE_INT4 = 23,
        TYPE_JSON = 114,
        TYPE_TIMESTAMPTZ = 1184,
        TYPE_JSONB = 3802,
};

DEFINE_CLEANUP(PGresult *, PQclear)

DEFINE_CLEANUP(PGconn *, PQfinish)

void connection_done(Connection *connection) {
        PQfinish(TAKE_PTR(connection->server));
        json_decref(TAKE_PTR(connection->prepared));
        connection->n_queued = 0;
}

void connection_back_off(usec_t *delay) {
        task_sleep(*delay);
        *delay = MIN(*delay * 2, RECONNECT_DELAY_MAX);
}

static void on_notice(void *userdata, const PGresult *notice) {
        const char *state = PQresultErrorField(notice, PG_DIAG_SQLSTATE);
        Connection *connection = userdata;

        if (streq(state, MADE_ACCESS_STALE))
                connection->staleness = STALE_ACCESS;
        else if (streq(state, MADE_STATE_STALE))
                connection->staleness = MAX(connection->staleness, STALE_STATE);
        else
                log_warning("PostgreSQL: %s", PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY));
}

static const char *redirection = "";

void connection_redirect(const char *options) {
        redirection = options;
}

int connection_open(Connection *ret) {
        auto_buffer Buffer options = {};

        /* Of two values for an option, libpq takes the later. */
        int r = buffer_printf(&options, "%s %s",
                              rack_own_node() ? CONNECTION_OPTIONS(DATABASE_TUNNEL)
                                              : CONNECTION_OPTIONS("/run/postgresql"),
                              redirection);
        return r < 0 ? r : connection_open_with(buffer_data(&options), after(CONNECT_TIMEOUT), ret);
}

int connection_open_with(const char *options, usec_t deadline, Connection *ret) {
        auto_cleanup(PQfinishp) PGconn *connection = PQconnectStart(options);
        if (!connection)
                return -ENOMEM;

        for (PostgresPollingStatusType step = PGRES_POLLING_WRITING; step != PGRES_POLLING_OK;
             step = PQconnectPoll(connection)) {
                uint32_t events = step == PGRES_POLLING_READING ? EPOLLIN : EPOLLOUT;
                if (PQstatus(connection) == CONNECTION_BAD ||
                    task_wait_fd(PQsocket(connection), events, deadline) < 0)
                        return -ENOLINK;
        }
        if (PQsetnonblocking(connection, true) < 0)
                return -ENOLINK;

        *ret = (Connection) { .server = TAKE_PTR(connection), .prepared = json_object() };
        PQsetNoticeReceiver(ret->server, on_notice, ret);
        return 0;
}

/* The node's own tasks pass documents that they share, which another might change while a thread reads them.
 * A party's task has its documents to itself. */
static int write_document(Buffer *out, const json_t *document) {
        int r = task_party()[0] ? offload_buffer_append_json(out, document)
                                : buffer_append_json(out, document);

        return r < 0 ? r : buffer_append(out, "", 1);
}

static int send_prepared(PGconn *connection, const char *name, const Query *query) {
        const char *values[QUERY_PARAMETERS_MAX] = {};
        Buffer documents[QUERY_PARAMETERS_MAX] = {};
        char numbers[QUERY_PARAMETERS_MAX][24];
        int count = 0, r = 0;

        for (const Parameter *p = query->parameters; r >= 0 && p->type != PARAMETER_END; p++, count++)
                if (p->type == PARAMETER_TEXT)
                        values[count] = p->text;
                else if (p->type == PARAMETER_INTEGER)
                        values[count] = text_set(numbers[count], "%" PRId64, p->integer);
                else if (p->json) {
                        r = write_document(&documents[count], p->json);
                        values[count] = buffer_data(&documents[count]);
                }

        if (r >= 0 && !PQsendQueryPrepared(connection, name, count, values, NULL, NULL, 0))
                r = -ENOLINK;

        for (int i = 0; i < count; i++)
                buffer_done(&documents[i]);
        return r;
}

static json_t *value_to_json(Oid type, const char *text) {
        switch (type) {
        case TYPE_BOOL:
                return json_boolean(streq(text, "t"));
        case TYPE_INT2:
        case TYPE_INT4:
        case TYPE_INT8:
                return json_integer(strtoll(text, NULL, 10));
        case TYPE_JSON:
        case TYPE_JSONB:
                return json_loads(text, JSON_DECODE_ANY, NULL);
        case TYPE_TIMESTAMPTZ: {
                /* "2030-01-02 03:04:05.6+00", with the fraction padded so that the text sorts as time does.
                 */
                const char *fraction = strchr(text, '.');
                int digits = fraction ? (int) strspn(fraction + 1, DIGITS) : 0;
                return json_sprintf("%.10sT%.8s.%.*s%.*sZ", text, text + 11, digits,
                                    fraction ? fraction + 1 : "", 6 - digits, "000000");
        }
        default:
                return json_string(text);
        }
}

static size_t estimate_row(const PGresult *result, int index) {
        size_t size = 0;

        for (int column = 0; column < PQnfields(result); column++) {
                size_t length = (size_t) PQgetlength(result, index, column);
                Oid type = PQftype(result, column);

                size += type == TYPE_JSON || type == TYPE_JSONB
                                ? json_estimate_size(PQgetvalue(result, index, column), length, SIZE_MAX)
                                : length + JSON_VALUE_COST;
        }
        return size;
}

typedef struct Decoding {
        const PGresult *result;
        Rows *rows;
} Decoding;

static int decode_rows(void *userdata) {
        const PGresult *result = ((Decoding *) userdata)->result;
        Rows *rows = ((Decoding *) userdata)->rows;

        for (int i = 0; i < PQntuples(result); i++) {
                rows->size += rows->size_max > 0 ? estimate_row(result, i) : 0;
                if (rows->size > rows->size_max)
                        return -EOVERFLOW;

                json_t *row = json_object();
                if (json_array_append_new(rows->array, row) < 0)
                        return -ENOMEM;

                for (int column = 0; column < PQnfields(result); column++) {
                        json_t *value = PQgetisnull(result, i, column)
                                                ? json_null()
                                                : value_to_json(PQftype(result, column),
                                                                PQgetvalue(result, i, column));
                        if (json_object_set_new(row, PQfname(result, column), value) < 0)
                                return -ENOMEM;
                }
        }
        return 0;
}

static int append_rows(const PGresult *result, Rows *rows) {
        return offload_if(PQresultMemorySize(result) > OFFLOAD_SIZE, decode_rows,
                          &(Decoding) { result, rows });
}

static int await_result(PGconn *connection, usec_t deadline, PGresult **ret) {
        for (;;) {
                int unsent = PQflush(connection);
                if (unsent < 0)
                        return -ENOLINK;
                if (!unsent && !PQisBusy(connection))
                        break;

                if (task_wait_fd(PQsocket(connection), EPOLLIN | (unsent ? EPOLLOUT : 0), deadline) < 0 ||
                    !PQconsumeInput(connection))
                        return -ENOLINK;
        }
        *ret = PQgetResult(connection);
        return 0;
}

static int result_error(PGconn *connection, const PGresult *result, const char *statement) {
        const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);

        /* A second try gets past class 57 (the server is ending the connection), class 53 (it is out of
         * room), class 40 (a deadlock), and a migration that has changed what a prepared statement returns.
         */
        if (!state || PQstatus(connection) == CONNECTION_BAD || startswith(state, "57") ||
            startswith(state, "53") || streq(state, BECAME_A_STANDBY) || startswith(state, "40") ||
            (streq(state, RESULT_TYPE_CHANGED) &&
             streq(PQresultErrorField(result, PG_DIAG_SOURCE_FUNCTION), "RevalidateCachedQuery")))
                return -ENOLINK;

        if (streq(state, RECORDS_OVER_QUOTA))
                return -EDQUOT;

        /* The primary message only: the details would quote the row, secrets included. */
        return log_errno(-EIO, "PostgreSQL: %s, in \"%.200s\"",
                         PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY), statement);
}

static int receive(PGconn *connection, const char *statement, Rows *rows) {
        auto_cleanup(PQclearp) PGresult *last = NULL;
        usec_t deadline = after(STATEMENT_TIMEOUT);
        int r = 0;

        /* Otherwise libpq gathers the whole result before its size can be known. */
        if (rows && rows->size_max > 0)
                (void) PQsetSingleRowMode(connection);

        while (r >= 0) {
                PGresult *next = NULL;
                r = await_result(connection, deadline, &next);
                if (!next)
                        break;
                PQclear(last);
                last = next;
                if (rows && PQresultStatus(last) == PGRES_SINGLE_TUPLE) {
                        r = append_rows(last, rows);
                        task_yield();
                }
        }
        if (r < 0)
                return r == -EOVERFLOW ? r : -ENOLINK;

        if (PQresultStatus(last) == PGRES_PIPELINE_ABORTED)
                return -EIO;
        if (PQresultStatus(last) != PGRES_TUPLES_OK && PQresultStatus(last) != PGRES_COMMAND_OK)
                return result_error(connection, last, statement);

        r = rows ? append_rows(last, rows) : 0;
        return r < 0 ? r : (int) strtol(PQcmdTuples(last), NULL, 10);
}

/* Sends what is queued, and gives the first error or else the outcome of the last statement. */
static int flush_queue(Connection *connection, Rows *rows) {
        PGconn *server = connection->server;
        size_t count = connection->n_queued;
        int result = 0;

        if (count == 0)
                return 0;
        connection->n_queued = 0;
        task_stopwatch()->round_trips++;
        if (!PQpipelineSync(server))
                return -ENOLINK;

        for (size_t i = 0; i < count && result != -ENOLINK; i++) {
                int r = receive(server, connection->queued[i], i == count - 1 ? rows : NULL);
                if (r == -EOVERFLOW)
                        return r;
                if (result >= 0 || r == -ENOLINK)
                        result = r;
        }

        auto_cleanup(PQclearp) PGresult *end = NULL;
        if (result == -ENOLINK || await_result(server, after(STATEMENT_TIMEOUT), &end) < 0 ||
            PQresultStatus(end) != PGRES_PIPELINE_SYNC || !PQexitPipelineMode(server))
                return -ENOLINK;
        return result;
}

static int prepare(Connection *connection, const char *statement) {
        const char *name = FORMAT("s%zu", json_object_size(connection->prepared));

        if (field(connection->prepared, statement))
                return 0;

        int r = flush_queue(connection, NULL);
        if (r >= 0)
                r = PQsendPrepare(connection->server, name, statement, 0, NULL)
                            ? receive(connection->server, statement, NULL)
                            : -ENOLINK;
        if (r < 0)
                return r;
        return json_object_set_new(connection->prepared, statement, json_string(name)) < 0 ? -ENOLINK : 0;
}

int connection_queue(Connection *connection, const Query *query) {
        int r = prepare(connection, query->text);

        if (r >= 0 && connection->n_queued == ELEMENTSOF(connection->queued))
                r = flush_queue(connection, NULL);
        if (r >= 0)
                r = PQenterPipelineMode(connection->server)
                            ? send_prepared(connection->server, field_text(connection->prepared, query->text),
                                            query)
                            : -ENOLINK;
        if (r < 0)
                return r;

        connection->queued[connection->n_queued++] = query->text;
        return 0;
}

int connection_fetch(Connection *connection, const Query *query, Rows *ret_rows) {
        bool is_script = query->parameters[0].type == PARAMETER_END && strchr(query->text, ';');

        if (ret_rows) {
                json_decref(ret_rows->array);
                *ret_rows = (Rows) { ret_rows->size_max, .array = json_array() };
                if (!ret_rows->array)
                        return -ENOMEM;
        }

        int r = is_script ? flush_queue(connection, NULL) : connection_queue(connection, query);
        if (r < 0)
                return r;
        if (!is_script)
                r = flush_queue(connection, ret_rows);
        else
                r = PQsendQuery(connection->server, query->text)
                            ? receive(connection->server, query->text, ret_rows)
                            : -ENOLINK;
        if (r == -EOVERFLOW)
                connection_done(connection);
        return r;
}

int connection_run(Connection *connection, const Query *query, json_t **ret_rows) {
        Rows rows = {};

        int r = connection_fetch(connection, query, ret_rows ? &rows : NULL);
        if (r >= 0 && ret_rows)
                *ret_rows = TAKE_PTR(rows.array);
        json_decref(rows.array);
        return r;
}
