/* pool.c: makes, mounts and describes the pool's file system. */
#include "lib/node/pool.h"

#include <glob.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/uuid.h"
#include "lib/node/blockdev.h"
#include "lib/node/disk.h"

#define MEMBERS_MAX 64
#define GROWTH_MIN (64 * (int64_t) MIB)

Name pool_new_id(void) {
        Secret random = secret_new();
        Name id;

        text_set(id.text, "%.8s", random.text);
        return id;
}

Name pool_new_label(const char *pool_id) {
        Name label, random = pool_new_id();

        text_set(label.text, "space-pool-%.8s-%.8s", pool_id, random.text);
        return label;
}

json_t *pool_members_of(const char *pool_id) {
        return partitions_list(NULL, POOL_LABEL_PREFIX(pool_id));
}

Name pool_read_id(void) {
        Name id = {};

        (void) file_read_line(AT_FDCWD, POOL_ID_FILE, id.text, sizeof(id.text));
        return id;
}

json_t *pool_members(void) {
        Name id = pool_read_id();
        return id.text[0] ? pool_members_of(id.text) : json_array();
}

int pool_create(const char *pool_id, bool mirror, const char *key, Fault *fault) {
        auto_json json_t *members = pool_members_of(pool_id);
        const char *argv[MEMBERS_MAX + 8] = { "mkfs.btrfs", "--quiet", "--force", "--label=space-pool",
                                              mirror ? "--data=raid1" : "--data=single" };
        Name paths[MEMBERS_MAX];

        for (size_t i = 0; i < MIN(json_array_size(members), (size_t) MEMBERS_MAX); i++) {
                int r = blockdev_create(json_array_get(members, i), key, fault);
                if (r < 0)
                        return r;
                paths[i] = blockdev_path(json_array_get(members, i));
                argv[5 + i] = paths[i].text;
        }
        return program_run(&(Program) { .argv = argv }, fault);
}

/* A virtual disk or a RAID volume may be larger than it was. */
static bool grow_partition(const json_t *member) {
        const char *disk = field_text(member, "disk");
        int64_t start = field_int(member, "start");
        auto_json json_t *neighbours = partitions_list(disk, NULL);

        if (disk_size(disk) - start - field_int(member, "size") < GROWTH_MIN)
                return false;
        for_each_item(neighbour, neighbours)
                if (field_int(neighbour, "start") > start)
                        return false;

        Fault fault = {};
        const char *device = FORMAT("/dev/%s", disk);
        if (PARTITION(&fault, disk, NULL, "--relocate", "gpt-bak-std", device) >= 0 &&
            PARTITION(&fault, disk, "size=+\n", "-N", FORMAT("%d", (int) field_int(member, "number")),
                      device) >= 0)
                return true;

        log_warning("Cannot grow the pool on %s: %s", disk, fault.message);
        return false;
}

static void announce(const json_t *member) {
        struct btrfs_ioctl_vol_args arguments = {};
        auto_fd int control = open("/dev/btrfs-control", O_RDWR | O_CLOEXEC);
        Name path = blockdev_path(member);

        text_set(arguments.name, "%s", path.text);
        (void) ioctl(control, BTRFS_IOC_SCAN_DEV, &arguments);
}

static int try_mount(const char *options, json_t *opened) {
        auto_json json_t *members = pool_members();
        Name buffer;
        const char *key = recovery_key_load(&buffer);
        int r = -ENODEV;

        for_each_item(member, members) {
                Fault fault = {};
                if (array_has_text(opened, field_text(member, "label")))
                        continue;

                json_array_append(opened, field(member, "label"));
                (void) grow_partition(member);
                if (blockdev_open(member, key, &fault) < 0)
                        log_warning("Cannot open the pool's disk %s: %s", field_text(member, "disk"),
                                    fault.message);
                announce(member);
        }

        /* Each member is tried, since one that was replaced while it was away cannot be mounted. */
        for_each_item(member, members) {
                Name path = blockdev_path(member);
                if (r < 0)
                        r = checked(mount(path.text, POOL, "btrfs", MS_NOATIME, options));
        }
        return r;
}

static void use_all_room(const json_t *description) {
        for_each_item(member, field(description, "members"))
                if (field_int(member, "unused_bytes") >= GROWTH_MIN)
                        (void) ATTEMPT("btrfs", "filesystem", "resize",
                                       FORMAT("%d:max", (int) field_int(member, "id")), POOL);
}

/* By default btrfs keeps a chunk for data until all of it is free, so a pool that was full once may never
 * again have room to grow its metadata. With this it empties sparse chunks when little is left unallocated.
 */
static void enable_chunk_reclaim(void) {
        auto_cleanup(globfree) glob_t switches = {};

        if (glob("/sys/fs/btrfs/*/allocation/data/dynamic_reclaim", 0, NULL, &switches) == 0)
                for (size_t i = 0; i < switches.gl_pathc; i++)
                        (void) file_write(AT_FDCWD, switches.gl_pathv[i], "1");
}

int pool_mount(Fault *fault) {
        auto_json json_t *opened = json_array();
        usec_t deadline = late_disks_deadline();
        int r;

        (void) mkdir(POOL, 0700);
        while ((r = try_mount(NULL, opened)) < 0 && monotonic() < deadline)
                (void) poll(NULL, 0, 500);
        bool is_degraded = r < 0;
        if (is_degraded)
                r = try_mount("degraded", opened);
        if (r < 0)
                return fail(fault, FAULT_RUNTIME, "cannot mount the pool, of which %zu disks are present: %s",
                            json_array_size(opened), strerror(-r));

        if (is_degraded) {
                log_warning("A disk of the pool is missing; the pool runs on its mirror");
                (void) file_replace(POOL_STALE_FLAG, "", 0600, 0);
        }

        auto_json json_t *description = pool_describe();
        use_all_room(description);
        enable_chunk_reclaim();
        if (pool_needs_repair(description) && !pool_lacks_a_disk(description))
                (void) ATTEMPT("systemctl", "start", "--no-block", "space-scrub.service");
        return 0;
}

static bool is_mirrored(int pool) {
        static const size_t kinds_max = 32;
        static const uint64_t mirrored_data = BTRFS_BLOCK_GROUP_DATA | BTRFS_BLOCK_GROUP_RAID1;
        auto_free struct btrfs_ioctl_space_args *kinds =
                calloc(1, sizeof(*kinds) + kinds_max * sizeof(kinds->spaces[0]));
        if (!kinds)
                return false;

        kinds->space_slots = kinds_max;
        if (ioctl(pool, BTRFS_IOC_SPACE_INFO, kinds) < 0)
                return false;
        for (size_t i = 0; i < kinds->total_spaces; i++)
                if ((kinds->spaces[i].flags & mirrored_data) == mirrored_data)
                        return true;
        return false;
}

static const json_t *member_at(const json_t *members, const char *device) {
        struct stat wanted, own;

        for_each_item(member, members) {
                Name path = blockdev_path(member);
                if (stat(device, &wanted) >= 0 && stat(path.text, &own) >= 0 && own.st_rdev == wanted.st_rdev)
                        return member;
        }
        return NULL;
}

static json_t *describe_member(int pool, uint64_t id, const json_t *members) {
        struct btrfs_ioctl_dev_info_args info = { .devid = id };
        struct btrfs_ioctl_get_dev_stats counters = { .devid = id, .nr_items = BTRFS_DEV_STAT_VALUES_MAX };
        json_int_t errors = 0;

        if (ioctl(pool, BTRFS_IOC_DEV_INFO, &info) < 0)
                return NULL;
        if (ioctl(pool, BTRFS_IOC_GET_DEV_STATS, &counters) >= 0)
                for (size_t i = 0; i < counters.nr_items; i++)
                        errors += (json_int_t) counters.values[i];

        /* A pool that someone else mounted has no labelled partitions. */
        const json_t *member = member_at(members, (const char *) info.path);
        bool is_missing = !member && file_exists(POOL_ID_FILE);
        return json_pack("{sI ss? sI sI sI ss}", "id", (json_int_t) id, "disk", field_text(member, "disk"),
                         "size_bytes", (json_int_t) info.total_bytes, "unused_bytes",
                         MAX(field_int(member, "size") - (json_int_t) info.total_bytes, 0), "errors", errors,
                         "state",
                         is_missing   ? "missing"
                         : errors > 0 ? "failing"
                                      : "ok");
}

json_t *pool_describe(void) {
        auto_fd int pool = open(POOL, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        struct btrfs_ioctl_fs_info_args info = {};
        struct statvfs room;

        if (pool < 0 || ioctl(pool, BTRFS_IOC_FS_INFO, &info) < 0 || fstatvfs(pool, &room) < 0)
                return NULL;

        auto_json json_t *members = pool_members();
        json_t *described = json_array();
        for (uint64_t id = 1; id <= info.max_id; id++)
                json_array_append_new(described, describe_member(pool, id, members));

        return json_pack("{sI sI sb sb so? so}", "size_bytes",
                         (json_int_t) room.f_blocks * (json_int_t) room.f_frsize, "free_bytes",
                         (json_int_t) room.f_bavail * (json_int_t) room.f_frsize, "mirror", is_mirrored(pool),
                         "encrypted", file_exists(RECOVERY_KEY_FILE), "last_scrub",
                         json_load_file(LAST_SCRUB_FILE, 0, NULL), "members", described);
}

bool pool_lacks_a_disk(const json_t *description) {
        for_each_item(member, field(description, "members"))
                if (field_is(member, "state", "missing"))
                        return true;
        return false;
}

bool pool_needs_repair(const json_t *description) {
        for_each_item(member, field(description, "members"))
                if (field_int(member, "errors") > 0)
                        return true;
        return file_exists(POOL_STALE_FLAG);
}
