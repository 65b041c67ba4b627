/* pool_change.c: adds and replaces the node's disks, and mirrors them.
 *
 * pool_check_change() adds its plan to the request:
 *   replaced            the pool's member that the new disk replaces
 *   old_disk            the disk that it replaces, if that is still there
 *   joins_pool          the new disk gets a part of the pool
 *   takes_system        the new disk becomes a system disk, in place of one that is lost or replaced
 *   second_system_disk  the member that makes room for the system, on a node whose state is not mirrored yet
 */
#include <inttypes.h>

#include "lib/node/blockdev.h"
#include "lib/node/disk.h"
#include "lib/node/job.h"
#include "lib/node/layout.h"
#include "lib/node/mirror.h"
#include "lib/node/pool.h"
#include "lib/node/state.h"

#define TABLE_SIZE (2 * (int64_t) MIB) /* At both ends of a disk together. */
#define LUKS_HEADER_SIZE (16 * (int64_t) MIB)
#define ALIGNMENT_SLACK (32 * (int64_t) MIB) /* sfdisk aligns partitions to a RAID volume's stripes. */

static const json_t *find_member(const json_t *pool, const char *wanted) {
        for_each_item(member, field(pool, "members"))
                if (field_is(member, "disk", wanted) ||
                    streq(FORMAT("%d", (int) field_int(member, "id")), wanted) ||
                    (streq(wanted, "missing") && field_is(member, "state", "missing")))
                        return member;
        return NULL;
}

static int plan_replacement(const json_t *pool, json_t *request, Fault *fault) {
        const char *replace = field_text(request, "replace");
        const json_t *replaced = find_member(pool, replace);
        const char *old_disk = replaced                   ? field_text(replaced, "disk")
                               : mirror_has_disk(replace) ? replace
                                                          : NULL;

        if (!replaced && !old_disk && !(streq(replace, "missing") && mirror_lacks_a_half()))
                return fail_field(fault, FAULT_INVALID, "replace", "replace: no member of the pool is %s",
                                  replace);

        json_t *plan = json_pack("{so* ss* sb sb}", "replaced", json_deep_copy(replaced), "old_disk",
                                 old_disk, "joins_pool", replaced != NULL, "takes_system",
                                 mirror_lacks_a_half() || mirror_has_disk(old_disk));
        return json_object_update_new(request, plan) < 0 ? -ENOMEM : 0;
}

static int check_new_disk(const json_t *pool, json_t *request, Fault *fault) {
        auto_json json_t *disks = NULL;

        int r = disks_list(&disks, fault);
        const json_t *disk = r < 0 ? NULL : disk_find(disks, field_text(request, "disk"), "disk", fault);
        if (!disk)
                return FAULTED;

        const char *name = field_text(disk, "name");
        if (field_bool(disk, "system") || find_member(pool, name) || mirror_has_disk(name))
                return fail_field(fault, FAULT_CONFLICT, "disk", "%s is %s", name,
                                  field_bool(disk, "system") ? "the system disk"
                                  : find_member(pool, name)  ? "in the pool already"
                                                             : "the second system disk");

        int64_t needed = TABLE_SIZE;
        if (field(request, "replaced"))
                needed += field_int(field(request, "replaced"), "size_bytes") +
                          (field_bool(pool, "encrypted") ? LUKS_HEADER_SIZE : 0);
        if (field_bool(request, "takes_system"))
                needed += layout_system_size(state_size());

        r = disk_require_usable(disk, MAX(needed, POOL_DISK_MIN), field_bool(request, "erase"), "disk",
                                fault);
        return r < 0 ? r : json_object_set(request, "disk", field(disk, "name")) < 0 ? -ENOMEM : 0;
}

static int plan_second_system_disk(const json_t *pool, json_t *request, Fault *fault) {
        auto_json json_t *names = json_array();
        Name first = system_disk(), second;

        for_each_item(member, field(pool, "members"))
                if (field_int(member, "id") != field_int(field(request, "replaced"), "id"))
                        json_array_append(names, field(member, "disk"));
        json_array_append(names, field(request, "disk"));

        int r = layout_choose_second(names, first.text, state_size(), &second, fault);
        if (r < 0)
                return r;
        return json_object_set_new(request, "second_system_disk", json_string(second.text)) < 0 ? -ENOMEM : 0;
}

int pool_check_change(json_t *request, Fault *fault) {
        bool has_disk = field(request, "disk"), replaces = field(request, "replace");
        auto_json json_t *pool = pool_describe();

        if (!pool || !file_exists(POOL_ID_FILE))
                return fail(fault, FAULT_PRECONDITION,
                            "the pool is not mounted, or is not on disks that this node manages");

        int r = replaces ? plan_replacement(pool, request, fault)
                         : json_object_set_new(request, "joins_pool", json_boolean(has_disk));
        if (r < 0)
                return r;
        if (!replaces && (pool_lacks_a_disk(pool) || mirror_lacks_a_half()))
                return fail(fault, FAULT_PRECONDITION, "a disk of the node is missing; replace it first");
        if (!has_disk && (replaces || !field_bool(request, "mirror")))
                return fail_field(fault, FAULT_INVALID, "disk", "disk is required");
        if (!has_disk && json_array_size(field(pool, "members")) < 2)
                return fail(fault, FAULT_PRECONDITION, "a mirror needs a second disk");

        r = has_disk ? check_new_disk(pool, request, fault) : 0;
        if (r >= 0 && field_bool(request, "mirror") && !mirror_is_running() && !state_awaits_mirror())
                r = plan_second_system_disk(pool, request, fault);
        return r;
}

/* "soft" leaves alone what is mirrored already. */
int pool_complete_mirror(Fault *fault) {
        node_job_step("mirroring", -1);
        return RUN(fault, "btrfs", "balance", "start", "-dconvert=raid1,soft", "-mconvert=raid1,soft", POOL);
}

static void release_partition(const json_t *partition) {
        if (partition)
                (void) partition_relabel(field_text(partition, "disk"), (int) field_int(partition, "number"),
                                         "replaced", &(Fault) {});
}

/* Takes away the labels by which a boot would count the disk as one of the node's, and its boot loader. The
 * disk may well be broken, so failures are ignored. */
static void release(const char *pool_id, const char *disk) {
        auto_json json_t *members = pool_members(), *halves = mirror_halves(pool_id);
        const json_t *member = partition_on(members, disk), *half = partition_on(halves, disk);

        if (member)
                blockdev_close(member);
        release_partition(member);

        /* A system disk keeps its part until another has taken over. */
        Name system = system_disk();
        if (!half || mirror_has_disk(disk) || streq(disk, system.text))
                return;

        Name esp = partition_path(disk, system_partition_number(disk, PARTITION_ESP));
        (void) device_wipe(esp.text, &(Fault) {});
        release_partition(half);
}

static int join_pool(const char *disk, const json_t *replaced, Fault *fault) {
        const char *id = FORMAT("%d", (int) field_int(replaced, "id"));
        auto_json json_t *members = pool_members();
        const json_t *member = partition_on(members, disk);
        Name key;

        int r = member ? blockdev_create(member, recovery_key_load(&key), fault) : -ENODEV;
        if (r < 0)
                return r;

        Name path = blockdev_path(member);
        node_job_step(replaced ? "copying to the new disk" : "adding the disk", -1);
        if (!replaced)
                return RUN(fault, "btrfs", "device", "add", "--force", path.text, POOL);

        /* btrfs cannot replace a disk during a scrub, which may have days to go. */
        (void) ATTEMPT("systemctl", "stop", "space-scrub.service");
        r = RUN(fault, "btrfs", "replace", "start", "-B", "-f", "-r", id, path.text, POOL);

        /* The disk is a member by now, whatever happens. The next boot would grow it too. */
        if (r >= 0)
                (void) ATTEMPT("btrfs", "filesystem", "resize", FORMAT("%s:max", id), POOL);
        return r;
}

static int take_over_system(const char *pool_id, const char *disk, const char *old_disk, Fault *fault) {
        auto_json json_t *halves = mirror_halves(pool_id);
        const json_t *half = partition_on(halves, disk);

        int r = half ? mirror_replace(half, old_disk, fault) : -ENODEV;
        if (r < 0)
                return r;

        node_job_step("copying the system", -1);
        return system_copy(fault);
}

static int join(const json_t *request, Fault *fault) {
        const char *disk = field_text(request, "disk"), *old_disk = field_text(request, "old_disk");
        bool takes_system = field_bool(request, "takes_system"),
             joins_pool = field_bool(request, "joins_pool");
        auto_buffer Buffer script = {};
        Name pool_id = pool_read_id();

        node_job_step("preparing the disk", -1);
        int r = takes_system ? layout_add_system(&script, pool_id.text, state_size()) : 0;
        if (r >= 0 && joins_pool)
                r = layout_add_pool(&script, pool_id.text);
        if (r >= 0)
                r = disk_format(disk, buffer_data(&script), fault);
        if (r >= 0 && joins_pool)
                r = join_pool(disk, field(request, "replaced"), fault);
        if (r < 0) {
                release(pool_id.text, disk);
                return r;
        }

        r = takes_system ? take_over_system(pool_id.text, disk, old_disk, fault) : 0;
        if (old_disk)
                release(pool_id.text, old_disk);
        return r;
}

/* Shrinks a member that has a whole disk, from the inside out. If that is cut short, the next boot grows it
 * back. */
static int make_room_for_system(const char *disk, Fault *fault) {
        auto_json json_t *pool = pool_describe(), *members = pool_members();
        const json_t *partition = partition_on(members, disk), *member = find_member(pool, disk);
        Name key;

        if (!partition || !member)
                return -ENODEV;

        int64_t mib = (disk_size(disk) - field_int(partition, "start") - layout_system_size(state_size()) -
                       ALIGNMENT_SLACK) /
                      (int64_t) MIB;
        int64_t inner = mib * (int64_t) MIB - (field_bool(pool, "encrypted") ? LUKS_HEADER_SIZE : 0);
        Fault cause = {};

        node_job_step("making room for the system", -1);
        if (RUN(&cause, "btrfs", "filesystem", "resize",
                FORMAT("%d:%" PRId64, (int) field_int(member, "id"), inner), POOL) < 0) {
                Name size = size_in_words(layout_system_size(state_size()));
                return fail(fault, FAULT_PRECONDITION,
                            "the pool cannot give up %s of %s for a copy of the system: %.300s", size.text,
                            disk, cause.message);
        }

        int r = blockdev_shrink(partition, inner, recovery_key_load(&key), fault);
        return r < 0 ? r
                     : PARTITION(fault, disk, FORMAT("size=%" PRId64 "MiB\n", mib), "-N",
                                 FORMAT("%d", (int) field_int(partition, "number")), FORMAT("/dev/%s", disk));
}

int pool_change(const json_t *request, Fault *fault) {
        const char *second = field_text(request, "second_system_disk");
        auto_json json_t *pool = pool_describe();

        int r = field(request, "disk") ? join(request, fault) : 0;
        if (r >= 0 && second)
                r = make_room_for_system(second, fault);
        if (r >= 0 && (field_bool(request, "mirror") || field_bool(pool, "mirror")))
                r = pool_complete_mirror(fault);

        /* space-worker measures the pool only when it starts. */
        return r < 0 ? r : RUN(fault, "systemctl", "try-restart", "space-worker.service");
}

int pool_add_system_partitions(const char *disk, Fault *fault) {
        auto_buffer Buffer script = {};
        Name pool_id = pool_read_id();

        int r = layout_add_system(&script, pool_id.text, state_size());
        return r < 0 ? r : PARTITION(fault, disk, buffer_data(&script), "--append", FORMAT("/dev/%s", disk));
}
