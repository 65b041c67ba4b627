/* admission.c: compares a shape with what the database says is left, and words the refusals. */
#include "lib/model/admission.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/rack/rack.h"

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

Consumer sandbox_as_consumer(const Sandbox *sandbox) {
        return (Consumer) { sandbox->node.text, sandbox->organization.text, sandbox->id.text,
                            .is_hidden = kind_is_hidden(sandbox->kind) };
}

static int check_node(Shape shape, const json_t *row, Fault *fault) {
        const json_t *capacity = field(row, "capacity"), *used = field(row, "used");

        int r = check_room("memory_mib", "MiB of memory", shape.memory_mib, capacity, used, fault);
        if (r >= 0)
                r = check_room("vcpu", "vCPUs", shape.vcpu, capacity, used, fault);
        return r < 0 ? r : check_room("disk_mib", "MiB of disk", shape.disk_mib, capacity, used, fault);
}

int admit_to_node(Db *db, Consumer consumer, Shape shape, Fault *fault) {
        auto_json json_t *row = NULL;

        int r = db_row(db, &row, SQL("SELECT * FROM lock_capacity($1, $2)", consumer.node, consumer.id));
        return r < 0 ? r : check_node(shape, row, fault);
}

int admit(Db *db, Consumer consumer, Shape shape, Fault *fault) {
        auto_json json_t *row = NULL;

        int r = db_row(db, &row,
                       SQL("SELECT * FROM lock_capacity($1, $3), lock_quota($2, $3)", consumer.node,
                           consumer.organization, consumer.id));
        if (r >= 0)
                r = check_quota("sandboxes", "sandboxes", consumer.is_new_sandbox && !consumer.is_hidden, row,
                                fault);
        if (r >= 0)
                r = check_quota("vcpu", "vCPUs", shape.vcpu, row, fault);
        if (r >= 0)
                r = check_quota("memory_mib", "MiB of memory", shape.memory_mib, row, fault);
        if (r >= 0)
                r = check_quota("storage_mib", "MiB of storage", consumer.is_hidden ? 0 : shape.disk_mib, row,
                                fault);
        return r < 0 ? r : check_node(shape, row, fault);
}

int admit_wake(Db *db, const Sandbox *sandbox, Fault *fault) {
        Consumer consumer = sandbox_as_consumer(sandbox);
        auto_json json_t *home = NULL;

        if (!IS_ONE_OF(sandbox->state, STATE_SUSPENDED, STATE_STOPPED))
                return 0;

        int r = rack_own_node() ? db_row(db, &home, SQL("SELECT * FROM settle_for_wake($1)", consumer.id))
                                : 0;
        if (r < 0)
                return r;
        if (field_bool(home, "is_fenced"))
                return fail(fault, FAULT_UNAVAILABLE,
                            "the sandbox's files are on a node that is fenced; it can run when that is back");

        Shape shape = sandbox->shape;
        shape.disk_mib = 0; /* It never gave its disk up. */
        consumer.node = field_text_or(home, "node", consumer.node);
        return admit(db, consumer, shape, fault);
}
