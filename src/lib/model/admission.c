/* admission.c: compares a shape with what the database says is left, and words the refusals. */
#include "lib/model/admission.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/rack/rack.h"

#define TO_FREE_STORAGE "delete sandboxes, checkpoints, templates, uploads or volumes"
#define TO_FREE_MEMORY "suspend or delete a sandbox"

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
                                             : TO_FREE_MEMORY);
        fault_add_detail(fault, "quota", name);
        if (wanted <= quota && !streq(name, "storage_mib"))
                fault_add_detail(fault, "reason", "taken_by_sandboxes");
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

/* A resource of which an organization with no quota must leave a part to the others. */
typedef struct Share {
        const char *resource, *quota, *reason;
        const char *noun, *remedy;
} Share;

static const Share storage_share = { "disk_mib", "storage_mib", "storage_share", "storage", TO_FREE_STORAGE },
                   memory_share = { "memory_mib", "memory_mib", "memory_share", "memory", TO_FREE_MEMORY },
                   cpu_share = { "vcpu", "vcpu", "cpu_share", "vCPUs", TO_FREE_MEMORY };

static int refuse_crowding(const Share *share, Fault *fault) {
        fault_set(fault, FAULT_FULL,
                  "the organization would have most of the node's %s, and the rest is kept for the others; "
                  "%s, or ask the operator for a quota of %s",
                  share->noun, share->remedy, share->quota);
        fault_add_detail(fault, "reason", share->reason);
        return FAULTED;
}

/* What the organization has is added up only when so little is left that it could be too much. */
static int check_share(Db *db, Consumer consumer, const Share *share, int64_t wanted, const json_t *row,
                       Fault *fault) {
        auto_json json_t *own = NULL;
        int64_t total = field_int(field(row, "capacity"), share->resource),
                left = total - field_int(field(row, "used"), share->resource) - wanted;

        if (wanted == 0 || !is_crowding(total, total, left))
                return 0;

        int r = db_row(db, &own,
                       SQL("SELECT promised_to($1, $2, $3, $4) AS amount WHERE must_leave_room($1, $5)",
                           consumer.organization, consumer.node, consumer.id, share->resource, share->quota));
        if (r <= 0)
                return r;

        /* The rest is kept for one that has nothing yet, so it is judged as if the node were empty. */
        int64_t held = field_int(own, "amount");
        return is_crowding(held + wanted, total, held > 0 ? left : total - wanted)
                       ? refuse_crowding(share, fault)
                       : 0;
}

static int check_shares(Db *db, Consumer consumer, Shape shape, const json_t *row, Fault *fault) {
        if (shape.disk_mib > 0 && field_bool(row, "crowds_pool"))
                return refuse_crowding(&storage_share, fault);

        int r = check_share(db, consumer, &storage_share, shape.disk_mib, row, fault);
        if (r >= 0)
                r = check_share(db, consumer, &memory_share, shape.memory_mib, row, fault);
        return r < 0 ? r : check_share(db, consumer, &cpu_share, shape.vcpu, row, fault);
}

int admit_storage(Db *db, const char *organization, const char *node, int64_t mib, Fault *fault) {
        auto_json json_t *row = NULL;

        int r = db_row(db, &row,
                       SQL("SELECT * FROM lock_quota($1, NULL), crowds_pool($1, $2)", organization, node));
        if (r >= 0)
                r = check_quota("storage_mib", "MiB of storage", mib, row, fault);
        return r >= 0 && field_bool(row, "crowds_pool") ? refuse_crowding(&storage_share, fault) : r;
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
        return r < 0 || consumer.is_hidden || consumer.had_its_share
                       ? r
                       : check_shares(db, consumer, shape, row, fault);
}

static int admit_sleeper(Db *db, const Sandbox *sandbox, bool had_its_share, Fault *fault) {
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
        consumer.had_its_share = had_its_share;
        return admit(db, consumer, shape, fault);
}

int admit_wake(Db *db, const Sandbox *sandbox, Fault *fault) {
        return admit_sleeper(db, sandbox, false, fault);
}

int admit_return(Db *db, const Sandbox *sandbox, Fault *fault) {
        return admit_sleeper(db, sandbox, true, fault);
}
