/* pool.c: makes a container's pool of whatever it was given: a disk, a btrfs, or any other directory, in
 * which the pool is then a file. */
#include <inttypes.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <linux/magic.h>

#include "admin/container/container.h"
#include "lib/base/log.h"
#include "lib/base/setting.h"

#define VOLUME "/pool"
#define TOP RUNTIME "/pool-volume"
#define LABEL "space-pool"
#define FILE_MIB_DEFAULT (64 * 1024)
#define FILE_MIB_MIN 4096

static int make_file_system(const char *path, Fault *fault) {
        return RUN(fault, "mkfs.btrfs", "--quiet", "--label", LABEL, path);
}

/* mkfs.btrfs refuses a disk that has a file system or a partition table. */
static int mount_disk(Fault *fault) {
        auto_buffer Buffer label = {};

        (void) RUN_INTO(&(Fault) {}, &label, "blkid", "--probe", "--match-tag=LABEL", "--output=value",
                        VOLUME);
        if (!streq(buffer_data(&label), LABEL "\n") && make_file_system(VOLUME, fault) < 0)
                return fail(fault, FAULT_PRECONDITION, "the disk at " VOLUME " must be blank, or a pool: %s",
                            fault->message);

        return RUN(fault, "mount", "--types=btrfs", "--options=noatime", VOLUME, TOP);
}

/* The file is sparse, and a btrfs whose writes fail turns read-only. So the file never grows to more than
 * its volume has room for now, less a tenth for the database. It never shrinks either. */
static int choose_size(const char *directory, const struct stat *present, int64_t *ret, Fault *fault) {
        double wanted_mib = FILE_MIB_DEFAULT;
        struct statfs volume;

        if (setting_number("SPACE_POOL_MIB", FILE_MIB_MIN, 1e12, &wanted_mib) < 0)
                return fail(fault, FAULT_INVALID, "the pool needs at least %d MiB", FILE_MIB_MIN);
        if (statfs(directory, &volume) < 0)
                return negative_errno();

        int64_t room = ((int64_t) volume.f_bavail * volume.f_bsize + present->st_blocks * S_BLKSIZE) / 10 * 9;
        int64_t mib = MAX(MIN((int64_t) wanted_mib, room / (int64_t) MIB), present->st_size / (int64_t) MIB);
        if (mib < FILE_MIB_MIN)
                return fail(fault, FAULT_PRECONDITION,
                            "the volume at %s has room for a pool of %" PRId64 " MiB, and %d are needed",
                            directory, mib, FILE_MIB_MIN);
        *ret = mib * (int64_t) MIB;
        return 0;
}

static int mount_file(const char *directory, Fault *fault) {
        const char *path = FORMAT("%s/pool.img", directory), *draft = FORMAT("%s.new", path);
        struct stat present = {};
        bool is_new = stat(path, &present) < 0;
        int64_t size = 0;

        int r = is_new ? file_replace(draft, "", 0600, 0) : 0;
        if (r >= 0)
                r = choose_size(directory, &present, &size, fault);
        if (r >= 0)
                r = checked(truncate(is_new ? draft : path, size));
        if (r >= 0 && is_new)
                r = make_file_system(draft, fault);
        if (r >= 0 && is_new)
                r = checked(rename(draft, path));

        /* The loop device frees itself with the mount. */
        return r < 0 ? r : RUN(fault, "mount", "--types=btrfs", "--options=loop,noatime", path, TOP);
}

static int mount_top(Fault *fault) {
        struct statfs file_system;
        struct stat volume;

        bool has_volume = stat(VOLUME, &volume) >= 0;
        if (has_volume && S_ISDIR(volume.st_mode) && statfs(VOLUME, &file_system) >= 0 &&
            file_system.f_type == BTRFS_SUPER_MAGIC)
                return checked(mount(VOLUME, TOP, NULL, MS_BIND, NULL));

        /* The container's /dev is a copy, in which a new loop device would not appear. */
        int r = checked(mount("devtmpfs", "/dev", "devtmpfs", MS_NOSUID, NULL));
        if (r < 0)
                return r;

        r = has_volume && S_ISBLK(volume.st_mode) ? mount_disk(fault)
                                                  : mount_file(has_volume ? VOLUME : STATE, fault);
        if (r >= 0 && !ATTEMPT("btrfs", "filesystem", "resize", "max", TOP))
                log_warning("The pool could not be grown to the size of its volume");
        return umount2("/dev", MNT_DETACH) < 0 ? negative_errno() : r;
}

int container_mount_pool(const char *name, Fault *fault) {
        const char *source = FORMAT(TOP "/%s", name ?: "");

        (void) mkdir(POOL, 0755);
        int r = checked(mkdir(TOP, 0700));
        if (r >= 0)
                r = mount_top(fault);
        if (r >= 0) {
                (void) mkdir(source, 0755);
                r = mount(source, POOL, NULL, MS_BIND, NULL) < 0 ? negative_errno()
                                                                 : checked(umount2(TOP, MNT_DETACH));
        }
        return fault_explain(fault, r, "mount the pool");
}
