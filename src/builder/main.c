/* main.c: space-builder's start, and its queue, which runs a few builds at a time. build.h says what a build
 * is. */
#include "builder/build.h"
#include "lib/base/log.h"
#include "lib/base/setting.h"
#include "lib/rack/rack.h"
#include "lib/service/sandbox/sandboxes.h"
#include "lib/task/daemon.h"

#define DATABASE_CONNECTIONS 2
#define RETRY_DELAY (5 * SEC)

typedef struct Builder {
        Service service;
        json_t *running; /* By ID, the organization of each. */
        size_t slots;
        Task *queue;
        bool has_news;
} Builder;

typedef struct Turn {
        Builder *builder;
        Uuid id;
} Turn;

static void poke(Builder *builder) {
        builder->has_news = true;
        task_wake(builder->queue);
}

static void take_turn(void *userdata) {
        auto_free Turn *turn = userdata;

        build_run(&turn->builder->service, turn->id.text);
        json_object_del(turn->builder->running, turn->id.text);
        poke(turn->builder);
}

/* The organization with the fewest running goes first. Returns 1 if it has started one. */
static int start_next(Builder *builder) {
        auto_json json_t *row = NULL;
        auto_free Turn *turn = calloc(1, sizeof(Turn));

        int r = !turn ? -ENOMEM
                      : db_row(builder->service.db, &row,
                               SQL("SELECT id, organization_id FROM builds "
                                   "WHERE state = 'building' AND recipe IS NOT NULL "
                                   " AND NOT $1::jsonb ? id::text AND node_id IS NOT DISTINCT FROM $2 "
                                   "ORDER BY (SELECT count(*) FROM jsonb_each_text($1) WHERE value = organization_id::text), "
                                   " id LIMIT 1",
                                   builder->running, rack_own_node()));
        if (r <= 0)
                return r;

        turn->builder = builder;
        r = uuid_parse(field_text(row, "id"), &turn->id);
        if (r >= 0)
                r = task_spawn(take_turn, turn, NULL);
        if (r < 0)
                return r;
        json_object_set(builder->running, TAKE_PTR(turn)->id.text, field(row, "organization_id"));
        return 1;
}

static int delete_leftovers(Service *service) {
        auto_json json_t *rows = NULL;

        int r = db_rows(service->db, &rows,
                        SQL("SELECT id, organization_id FROM sandboxes "
                            "WHERE api IN ('build', 'import') AND state <> 'deleted' "
                            " AND coalesce(metadata->>'builder' = $1, true)",
                            rack_own_node()));
        for_each_item(row, rows) {
                Caller caller = { service, .is_internal = true };
                Uuid sandbox, operation;

                if (uuid_parse(field_text(row, "id"), &sandbox) >= 0 &&
                    uuid_parse(field_text(row, "organization_id"), &caller.principal.organization) >= 0)
                        (void) sandbox_enqueue(&caller, &sandbox, VERB_DELETE, NULL, &operation);
        }
        return r;
}

static void serve_queue(void *userdata) {
        Builder *builder = userdata;

        for (;;) {
                builder->has_news = false;
                int r = json_object_size(builder->running) < builder->slots ? start_next(builder) : 0;

                if (r < 0)
                        task_sleep(RETRY_DELAY);
                while (r == 0 && !builder->has_news)
                        (void) task_park(NEVER);
        }
}

static int method_poke(void *builder, const json_t *, IpcReply *, Fault *) {
        poke(builder);
        return 0;
}

static void on_sandbox_changed(const char *, const char *sandbox, void *service) {
        wait_list_signal(&((Service *) service)->watchers, sandbox);
}

static int start(void *userdata) {
        static const IpcMethod methods[] = {
                { BUILDER_METHOD("Poke"), method_poke, { "space-api", "space-worker" } },
                {},
        };
        Builder *builder = userdata;

        builder->running = json_object();
        builder->slots = (size_t) MAX(sysconf(_SC_NPROCESSORS_ONLN) / 2, 2);

        int r = setting_guest_timeout(&builder->service.guest_timeout);
        if (r >= 0)
                r = db_new(DATABASE_CONNECTIONS, NEVER, &builder->service.db);
        if (r >= 0)
                r = db_listen("LISTEN sandbox_changed", on_sandbox_changed, &builder->service);
        if (r >= 0)
                r = delete_leftovers(&builder->service);
        if (r >= 0)
                r = task_spawn(serve_queue, builder, &builder->queue);
        if (r >= 0)
                r = ipc_serve(methods, builder);
        return r < 0 ? log_errno(r, "Cannot serve") : 0;
}

int main(void) {
        Builder builder = {};

        return daemon_run(start, &builder);
}
