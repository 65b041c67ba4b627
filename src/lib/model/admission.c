/* admission.c: compares a shape with what the database says is left, and words the refusals. */
#include "lib/model/admission.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/rack/rack.h"

#define TO_FREE_STORAGE "delete sandboxes, checkpoints, templates, uploads or volumes"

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
                  " are taken, and this needs %" PRId64 "; %s, or ask the operator for more",
                  quota, unit, taken, wanted,
                  streq(name, "storage_mib") ? TO_FREE_STORAGE
                  : streq(name, "sandboxes") ? "delete a sandbox"
                                             : "suspend or delete a sandbox");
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

static int refuse_crowding(Fault *fault) {
        fault_set(
                fault, FAULT_FULL,
                "the organization has most of the node's storage, and the rest is kept for the others; " TO_FREE_STORAGE
                ", or ask the operator for a storage quota");
        fault_add_detail(fault, "reason", "storage_share");
        return FAULTED;
}

/* The organization's disks are added up only when so little is left that they could be too many. */
static int check_share(Db *db, Consumer consumer, int64_t disk_mib, const json_t *row, Fault *fault) {
        auto_json json_t *own = NULL;
        int64_t total = field_int(field(row, "capacity"), "disk_mib"),
                left = total - field_int(field(row, "used"), "disk_mib") - disk_mib;

        if (field_bool(row, "crowds_pool"))
                return refuse_crowding(fault);
        if (!is_crowding(total, total, left))
                return 0;

        int r = db_row(db, &own,
                       SQL("SELECT promised_to($1, $2, $3) AS mib WHERE must_leave_room($1)",
                           consumer.organization, consumer.node, consumer.id));
        return r > 0 && is_crowding(field_int(own, "mib") + disk_mib, total, left) ? refuse_crowding(fault)
                                                                                   : MIN(r, 0);
}

int admit_storage(Db *db, const char *organization, const char *node, int64_t mib, Fault *fault) {
        auto_json json_t *row = NULL;

        int r = db_row(db, &row,
                       SQL("SELECT * FROM lock_quota($1, NULL), crowds_pool($1, $2)", organization, node));
        if (r >= 0)
                r = check_quota("storage_mib", "MiB of storage", mib, row, fault);
        return r >= 0 && field_bool(row, "crowds_pool") ? refuse_crowding(fault) : r;
}

int admit_to_node(Db *db, Consumer consumer, Shape shape, Fault *fault) {
        auto_json json_t *row = NULL;

        int r = db_row(db, &row, SQL("SELECT * FROM lock_capacity($1, $2)", consumer.node, consumer.id));
        return r < 0 ? r : check_node(shape, row, fault);
}

int admit(Db *db, Consumer consumer, Shape shape, Fault *fault) {
        auto_json json_t *row = NULL;

        int r = db_row(db, &row,
                       SQL("SELECT * FROM lock_capacity($1, $3), lock_quota($2, $3), crowds_pool($2, $1)",
                           consumer.node, consumer.organization, consumer.id));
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
        if (r >= 0)
                r = check_node(shape, row, fault);
        return r < 0 || consumer.is_hidden || shape.disk_mib == 0
                       ? r
                       : check_share(db, consumer, shape.disk_mib, row, fault);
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
