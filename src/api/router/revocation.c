/* revocation.c: the task that checks the credentials of open requests. revocation.h says how and why. */
#include "api/router/revocation.h"

#define INTERVAL (500 * MSEC)

static LIST_HEAD(, RevocationWatch) watches;
static Task *sleeping_checker;

void revocation_watch(RevocationWatch *watch, Caller *caller, HttpRequest *http) {
        *watch = (RevocationWatch) { .caller = caller, .http = http, .task = task_current() };
        LIST_INSERT_HEAD(&watches, watch, link);
        task_wake(TAKE_PTR(sleeping_checker));
}

void revocation_unwatch(RevocationWatch *watch) {
        LIST_REMOVE(watch, link);
}

#define KEY_NAME(caller) FORMAT("key/%s", (caller)->principal.key.text)

/* A database that is away has revoked nothing, so an error ends no request. */
static void check(Db *db) {
        auto_json json_t *held = json_object(), *row = NULL;
        RevocationWatch *watch;

        LIST_FOREACH(watch, &watches, link) {
                const Caller *caller = watch->caller;

                if (caller->is_revoked)
                        http_cut(watch->http);
                if (caller->principal.key.text[0])
                        json_object_set_new(held, KEY_NAME(caller), json_true());
                if (caller->principal.token[0])
                        json_object_set_new(held, caller->principal.token, json_true());
        }
        if (json_object_size(held) == 0 ||
            db_row(db, &row,
                   SQL("SELECT jsonb_object_agg(name, true) AS ended FROM jsonb_object_keys($1) AS name "
                       "WHERE NOT credential_is_live(name)",
                       held)) < 0)
                return;

        const json_t *ended = field(row, "ended");
        LIST_FOREACH(watch, &watches, link)
                if (ended &&
                    (field(ended, KEY_NAME(watch->caller)) || field(ended, watch->caller->principal.token))) {
                        watch->caller->is_revoked = true;
                        task_wake(watch->task);
                }
}

static void check_forever(void *db) {
        for (;;) {
                while (LIST_EMPTY(&watches)) {
                        sleeping_checker = task_current();
                        (void) task_park(NEVER);
                }
                task_sleep(INTERVAL);
                check(db);
        }
}

int revocation_start(Service *service) {
        return task_spawn(check_forever, service->db, NULL);
}
