/* main.c: starts space-builder. build.h says what a build is, and queue.h when it runs. */
#include "builder/queue.h"
#include "lib/base/log.h"
#include "lib/base/setting.h"
#include "lib/db/listener.h"
#include "lib/rack/rack.h"
#include "lib/service/sandbox/sandboxes.h"
#include "lib/task/daemon.h"

#define DATABASE_CONNECTIONS 2

typedef struct Builder {
        Service service;
        BuildQueue queue;
} Builder;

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

static int method_poke(void *builder, const json_t *, IpcReply *, Fault *) {
        build_queue_admit(&((Builder *) builder)->queue);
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

        int r = setting_guest_timeout(&builder->service.guest_timeout);
        if (r >= 0)
                r = db_new(DATABASE_CONNECTIONS, NEVER, &builder->service.db);
        if (r >= 0)
                r = db_listen("LISTEN sandbox_changed", on_sandbox_changed, &builder->service, NULL);
        if (r >= 0)
                r = delete_leftovers(&builder->service);
        if (r >= 0)
                r = build_queue_start(&builder->queue, &builder->service);
        if (r >= 0)
                r = ipc_serve(methods, builder);
        return r < 0 ? log_errno(r, "Cannot serve") : 0;
}

int main(void) {
        Builder builder = {};

        return daemon_run(start, &builder);
}
