/* revocation.c: the task that checks the credentials of open requests. revocation.h says how and why. */
#include "api/router/revocation.h"

#include "lib/service/access/credential_set.h"

/* A request is told in one round and cut in the next, which leaves half of the time for the queries. */
#define INTERVAL (REVOCATION_DELAY_MAX / 4)

/* Each loop looks after its own requests. */
static thread_local LIST_HEAD(, RevocationWatch) watches;
static thread_local Task *sleeping_checker;

void revocation_watch(RevocationWatch *watch, Caller *caller, HttpRequest *http) {
        *watch = (RevocationWatch) { .caller = caller, .http = http, .task = task_current() };
        LIST_INSERT_HEAD(&watches, watch, link);
        task_wake(TAKE_PTR(sleeping_checker));
}

void revocation_unwatch(RevocationWatch *watch) {
        LIST_REMOVE(watch, link);
}

/* A database that is away has revoked nothing, so an error ends no request. */
static void check(Db *db) {
        auto_json json_t *held = json_object(), *ended = NULL;
        RevocationWatch *watch;

        LIST_FOREACH(watch, &watches, link) {
                if (watch->caller->is_revoked)
                        http_cut(watch->http);
                credential_set_add(held, &watch->caller->principal);
        }
        if (credential_set_find_ended(db, held, &ended) <= 0)
                return;

        LIST_FOREACH(watch, &watches, link)
                if (credential_set_has(ended, &watch->caller->principal)) {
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
