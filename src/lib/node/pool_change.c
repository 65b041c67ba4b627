/* pool_change.c: adds and replaces the pool's disks, and scrubs it. */
#include "lib/base/clock.h"
#include "lib/node/blockdev.h"
#include "lib/node/disk.h"
#include "lib/node/job.h"
#include "lib/node/pool.h"

static const json_t *find_replaced(const json_t *pool, const char *wanted) {
        for_each_item(member, field(pool, "members"))
                if (field_is(member, "disk", wanted) ||
                    streq(FORMAT("%d", (int) field_int(member, "id")), wanted) ||
                    (streq(wanted, "missing") && field_is(member, "state", "missing")))
                        return member;
        return NULL;
}

int pool_check_change(json_t *request, Fault *fault) {
        const char *wanted = field_text(request, "disk"), *replace = field_text(request, "replace");
        auto_json json_t *pool = pool_describe(), *disks = NULL;

        if (!pool || !file_exists(POOL_ID_FILE))
                return fail(fault, FAULT_PRECONDITION,
                            "the pool is not mounted, or is not on disks that this node manages");

        const json_t *replaced = replace ? find_replaced(pool, replace) : NULL;
        if (replace && !replaced)
                return fail_field(fault, FAULT_INVALID, "replace", "replace: no member of the pool is %s",
                                  replace);
        if (!replace && pool_lacks_a_disk(pool))
                return fail(fault, FAULT_PRECONDITION, "a disk of the pool is missing; replace it first");
        if (!wanted && (replace || !field_bool(request, "mirror")))
                return fail_field(fault, FAULT_INVALID, "disk", "disk is required");
        if (!wanted)
                return json_array_size(field(pool, "members")) > 1
                               ? 0
                               : fail(fault, FAULT_PRECONDITION, "a mirror needs a second disk");

        int r = disks_list(&disks, fault);
        const json_t *disk = r < 0 ? NULL : disk_find(disks, wanted, "disk", fault);
        if (!disk)
                return FAULTED;

        if (field_bool(disk, "system") || find_replaced(pool, field_text(disk, "name")))
                return fail_field(fault, FAULT_CONFLICT, "disk", "%s is %s", field_text(disk, "name"),
                                  field_bool(disk, "system") ? "the system disk" : "in the pool already");

        /* The partition table and a LUKS header take some of it. */
        int64_t needed = field_int(replaced, "size_bytes") +
                         (int64_t) ((field_bool(pool, "encrypted") ? 18 : 2) * MIB);
        r = disk_require_usable(disk, MAX(needed, POOL_DISK_MIN), field_bool(request, "erase"), "disk",
                                fault);
        if (r < 0)
                return r;

        return json_object_update_new(request, json_pack("{sO so*}", "disk", field(disk, "name"), "replaced",
                                                         json_deep_copy(replaced))) < 0
                       ? -ENOMEM
                       : 0;
}

/* "soft" leaves alone what is mirrored already. */
static int complete_mirror(Fault *fault) {
        node_job_step("mirroring", -1);
        return RUN(fault, "btrfs", "balance", "start", "-dconvert=raid1,soft", "-mconvert=raid1,soft", POOL);
}

static void release(const char *disk) {
        auto_json json_t *members = pool_members();

        for_each_item(member, members)
                if (field_is(member, "disk", disk)) {
                        blockdev_close(member);
                        (void) partition_relabel(disk, (int) field_int(member, "number"), "replaced",
                                                 &(Fault) {});
                }
}

static int join(const json_t *request, Fault *fault) {
        const json_t *replaced = field(request, "replaced");
        const char *disk = field_text(request, "disk"), *id = FORMAT("%d", (int) field_int(replaced, "id"));
        Name pool_id, key;

        node_job_step("preparing the disk", -1);
        int r = file_read_line(AT_FDCWD, POOL_ID_FILE, pool_id.text, sizeof(pool_id.text));
        if (r >= 0)
                r = pool_claim_disk(disk, pool_id.text, fault);

        auto_json json_t *partitions = partitions_list(disk, NULL);
        if (r >= 0)
                r = blockdev_create(json_array_get(partitions, 0), recovery_key_load(&key), fault);
        if (r < 0)
                return r;

        Name path = blockdev_path(json_array_get(partitions, 0));
        node_job_step(replaced ? "copying to the new disk" : "adding the disk", -1);
        r = replaced ? RUN(fault, "btrfs", "replace", "start", "-B", "-f", "-r", id, path.text, POOL)
                     : RUN(fault, "btrfs", "device", "add", "--force", path.text, POOL);
        if (r < 0 || replaced)
                release(r < 0 ? disk : field_text(replaced, "disk"));
        return r < 0 || !replaced ? r
                                  : RUN(fault, "btrfs", "filesystem", "resize", FORMAT("%s:max", id), POOL);
}

int pool_change(const json_t *request, Fault *fault) {
        auto_json json_t *pool = pool_describe();

        int r = field(request, "disk") ? join(request, fault) : 0;
        if (r >= 0 && (field_bool(request, "mirror") || field_bool(pool, "mirror")))
                r = complete_mirror(fault);

        /* space-worker measures the pool only when it starts. */
        return r < 0 ? r : RUN(fault, "systemctl", "try-restart", "space-worker.service");
}

int pool_scrub(Fault *fault) {
        auto_json json_t *pool = pool_describe();
        bool is_whole = !pool_lacks_a_disk(pool);

        if (!pool)
                return fail(fault, FAULT_PRECONDITION, "the pool is not mounted");

        int r = RUN(fault, "btrfs", "scrub", "start", "-B", "-c", "3", POOL);
        if (r >= 0 && is_whole && field_bool(pool, "mirror"))
                r = complete_mirror(fault);
        if (r >= 0 && is_whole && file_exists(POOL_STALE_FLAG)) {
                (void) ATTEMPT("btrfs", "device", "stats", "--reset", POOL);
                (void) file_remove(POOL_STALE_FLAG);
        }

        Timestamp now = timestamp_format(wall_clock());
        auto_json json_t *result =
                json_pack("{ss ss?}", "ended_at", now.text, "error", r < 0 ? fault->message : NULL);
        (void) file_replace_json(LAST_SCRUB_FILE, result);
        return r;
}
