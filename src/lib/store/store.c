/* store.c: see store.h. */
#include "lib/store/store.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/rack/rack.h"

Shape shape_of(const json_t *row) {
        return (Shape) { field_int(row, "vcpu"), field_int(row, "memory_mib"), field_int(row, "disk_mib") };
}

Shape shape_wanted(const json_t *resources, const json_t *manifest) {
        return (Shape) {
                .vcpu = field_int_or(resources, "vcpu", field_int_or(manifest, "vcpu", DEFAULT_VCPU)),
                .memory_mib = field_int_or(resources, "memory_mib",
                                           field_int_or(manifest, "memory_mib", DEFAULT_MEMORY_MIB)),
                .disk_mib = MAX(field_int_or(resources, "disk_mib", DEFAULT_DISK_MIB),
                                field_int(manifest, "disk_mib")),
        };
}

json_t *shape_to_json(Shape shape) {
        return json_pack("{sI sI sI}", "vcpu", (json_int_t) shape.vcpu, "memory_mib",
                         (json_int_t) shape.memory_mib, "disk_mib", (json_int_t) shape.disk_mib);
}

int64_t cpu_quota_of(const json_t *sandbox) {
        return field_int_or(field(sandbox, "requested"), "vcpu", field_int(sandbox, "vcpu"));
}

static int check_room(const char *name, const char *unit, int64_t wanted, const json_t *capacity,
                      const json_t *used, Fault *fault) {
        int64_t total = field_int(capacity, name), left = MAX(total - field_int(used, name), 0);
        const char *path = FORMAT("resources.%s", name);

        if (wanted > total)
                return fail_field(fault, FAULT_NEVER_FITS, path,
                                  "%s is %" PRId64 ", and the node can give at most %" PRId64 " %s", path,
                                  wanted, total, unit);
        if (wanted > left)
                return fail_field(fault, FAULT_FULL, path,
                                  "the node is full: %" PRId64 " %s wanted, %" PRId64 " of %" PRId64
                                  " left; %s a sandbox, or try again later",
                                  wanted, unit, left, total,
                                  streq(name, "disk_mib") ? "delete" : "suspend or delete");
        return 0;
}

static int check_quota(const char *name, const char *unit, int64_t wanted, const json_t *row, Fault *fault) {
        int64_t quota = field_int_or(field(row, "quota"), name, INT64_MAX),
                taken = field_int(field(row, "taken"), name);

        if (wanted == 0 || wanted <= quota - taken)
                return 0;

        fault_set(fault, FAULT_QUOTA,
                  "the organization's quota is %" PRId64 " %s, of which %" PRId64
                  " are taken, and this needs %" PRId64 "; %s a sandbox, or ask the operator for more",
                  quota, unit, taken, wanted,
                  STR_IN_SET(name, "vcpu", "memory_mib") ? "suspend or delete" : "delete");
        fault_add_detail(fault, "quota", name);
        return FAULTED;
}

bool sandbox_is_hidden(const json_t *sandbox) {
        return !STR_IN_SET(field_text_or(sandbox, "api", "native"), "native", "e2b");
}

Holder holder_of(const json_t *sandbox) {
        return (Holder) { field_text(sandbox, "node_id"), field_text(sandbox, "organization_id"),
                          field_text(sandbox, "id"), .is_hidden = sandbox_is_hidden(sandbox) };
}

static int check_node(Shape shape, const json_t *row, Fault *fault) {
        const json_t *capacity = field(row, "capacity"), *used = field(row, "used");

        int r = check_room("memory_mib", "MiB of memory", shape.memory_mib, capacity, used, fault);
        if (r >= 0)
                r = check_room("vcpu", "vCPUs", shape.vcpu, capacity, used, fault);
        return r < 0 ? r : check_room("disk_mib", "MiB of disk", shape.disk_mib, capacity, used, fault);
}

int admit_to_node(Db *db, Holder holder, Shape shape, Fault *fault) {
        auto_json json_t *row = NULL;

        int r = db_row(db, &row, SQL("SELECT * FROM lock_capacity($1, $2)", holder.node, holder.id));
        return r < 0 ? r : check_node(shape, row, fault);
}

int admit(Db *db, Holder holder, Shape shape, Fault *fault) {
        auto_json json_t *row = NULL;

        int r = db_row(db, &row,
                       SQL("SELECT * FROM lock_capacity($1, $3), lock_quota($2, $3)", holder.node,
                           holder.organization, holder.id));
        if (r >= 0)
                r = check_quota("sandboxes", "sandboxes", holder.is_new_sandbox && !holder.is_hidden, row,
                                fault);
        if (r >= 0)
                r = check_quota("vcpu", "vCPUs", shape.vcpu, row, fault);
        if (r >= 0)
                r = check_quota("memory_mib", "MiB of memory", shape.memory_mib, row, fault);
        if (r >= 0)
                r = check_quota("storage_mib", "MiB of storage", holder.is_hidden ? 0 : shape.disk_mib, row,
                                fault);
        return r < 0 ? r : check_node(shape, row, fault);
}

int admit_to_memory(Db *db, const json_t *sandbox, Fault *fault) {
        Holder holder = holder_of(sandbox);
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
