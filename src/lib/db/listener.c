/* listener.c: keeps a listening connection open, and proves on demand that it has missed nothing.
 *
 * PostgreSQL signals every listener before it acknowledges a commit, and a backend sends its notifications
 * before it reports the end of a statement. So once any statement on the listening connection has ended, the
 * notifications of all commits before its start have arrived. */
#include "lib/db/listener.h"

#include "lib/base/monitor.h"
#include "lib/db/connection.h"
#include "lib/task/task.h"

struct DbListener {
        const char *statement;
        DbNotify notify;
        void *userdata;
        Task *task;
        usec_t heard_until, wanted_until;
        WaitQueue progress;
};

static void relay_notifications(const DbListener *listener, PGconn *server) {
        for (PGnotify *n = PQnotifies(server); n; n = PQnotifies(server)) {
                listener->notify(n->relname, n->extra, listener->userdata);
                PQfreemem(n);
        }
}

static void set_heard_until(DbListener *listener, usec_t time) {
        IN_MONITOR;
        listener->heard_until = time;
        wait_queue_wake(&listener->progress);
}

static bool is_behind(const DbListener *listener) {
        IN_MONITOR;
        return listener->wanted_until > listener->heard_until;
}

static int listen_once(DbListener *listener, Connection *connection) {
        usec_t time = monotonic();

        if (!is_behind(listener))
                return task_wait_fd(PQsocket(connection->server), EPOLLIN, NEVER) >= 0 &&
                                       PQconsumeInput(connection->server)
                               ? 0
                               : -ENOLINK;

        int r = connection_run(connection, SQL("SELECT"), NULL);
        if (r < 0)
                return r;

        relay_notifications(listener, connection->server);
        set_heard_until(listener, time);
        return 0;
}

static void listen_forever(void *userdata) {
        DbListener *listener = userdata;

        for (usec_t delay = RECONNECT_DELAY_FIRST;; connection_back_off(&delay)) {
                auto_cleanup(connection_done) Connection connection = {};
                if (connection_open(&connection) < 0 ||
                    connection_run(&connection, SQL(listener->statement), NULL) < 0)
                        continue;

                usec_t time = monotonic();
                listener->notify(NULL, NULL, listener->userdata);
                set_heard_until(listener, time);
                do
                        relay_notifications(listener, connection.server);
                while (listen_once(listener, &connection) >= 0);

                set_heard_until(listener, 0);
                delay = RECONNECT_DELAY_FIRST;
        }
}

int db_listen(const char *statement, DbNotify notify, void *userdata, DbListener **ret) {
        auto_free DbListener *listener = malloc(sizeof(DbListener));
        if (!listener)
                return -ENOMEM;

        *listener = (DbListener) { statement, notify, .userdata = userdata };
        int r = task_spawn(listen_forever, listener, &listener->task);
        if (r < 0)
                return r;

        if (ret)
                *ret = listener;
        TAKE_PTR(listener);
        return 0;
}

usec_t listener_heard_until(const DbListener *listener) {
        IN_MONITOR;
        return listener->heard_until;
}

void listener_catch_up(DbListener *listener) {
        IN_MONITOR;
        listener->wanted_until = monotonic();
        if (listener->heard_until > 0)
                task_wake(listener->task);
}

void listener_await_catch_up(DbListener *listener, usec_t deadline) {
        IN_MONITOR;
        listener_catch_up(listener);

        for (usec_t wanted = listener->wanted_until; listener->heard_until > 0 &&
                                                     listener->heard_until < wanted &&
                                                     wait_queue_wait(&listener->progress, deadline) >= 0;)
                continue;
}
