/* store.c: see store.h. */
#include "lib/model/store.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/rack/rack.h"

int64_t cpu_quota_of(const json_t *sandbox) {
        return field_int_or(field(sandbox, "requested"), "vcpu", field_int(sandbox, "vcpu"));
}

bool sandbox_is_hidden(const json_t *sandbox) {
        return !STR_IN_SET(field_text_or(sandbox, "api", "native"), "native", "e2b");
}

Consumer holder_of(const json_t *sandbox) {
        return (Consumer) { field_text(sandbox, "node_id"), field_text(sandbox, "organization_id"),
                            field_text(sandbox, "id"), .is_hidden = sandbox_is_hidden(sandbox) };
}

int admit_to_memory(Db *db, const json_t *sandbox, Fault *fault) {
        Consumer holder = holder_of(sandbox);
        auto_json json_t *home = NULL;

        if (!STR_IN_SET(field_text(sandbox, "state"), "suspended", "stopped"))
                return 0;

        int r = rack_own_node() ? db_row(db, &home, SQL("SELECT * FROM settle_for_wake($1)", holder.id)) : 0;
        if (r < 0)
                return r;
        if (field_bool(home, "is_fenced"))
                return fail(fault, FAULT_UNAVAILABLE,
                            "the sandbox's files are on a node that is fenced; it can run when that is back");

        Shape shape = shape_of(sandbox);
        shape.disk_mib = 0; /* It never gave its disk up. */
        holder.node = field_text_or(home, "node", holder.node);
        return admit(db, holder, shape, fault);
}

int operation_enqueue_in(Db *db, const Uuid *group, const Uuid *id, const json_t *sandbox, const char *verb,
                         const char *reason, const json_t *input) {
        return db_exec(
                db,
                SQL("INSERT INTO operations (id, organization_id, sandbox_id, verb, reason, input, group_id) "
                    "VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING",
                    id->text, field_text(sandbox, "organization_id"), field_text(sandbox, "id"), verb, reason,
                    input, group ? group->text : NULL));
}

IdleEvent policy_next_event(const json_t *row, usec_t time) {
        Sandbox sandbox = { .state = state_parse(field_text(row, "state")),
                            .ends_at = NEVER,
                            .auto_lifecycle = field(row, "auto_lifecycle"),
                            .lifetime = field(row, "lifetime") };

        (void) timestamp_parse(field_text(row, "ends_at"), &sandbox.ends_at);
        (void) timestamp_parse(field_text(row, "accessed_at"), &sandbox.accessed_at);
        (void) timestamp_parse(field_text(row, "commanded_at"), &sandbox.commanded_at);
        (void) timestamp_parse(field_text(row, "guest_active_at"), &sandbox.guest_active_at);
        return idle_next_event(&sandbox, field_bool(row, "streaming"), time);
}
