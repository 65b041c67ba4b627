/* room.c: measures the pool. statvfs() alone would mislead: btrfs counts a buffered write there only after
 * writeback, up to half a minute later, and it can run out of metadata while it still has room for data. The
 * file system's counters in sysfs have both. */
#include "lib/host/room.h"

#include <inttypes.h>
#include <linux/btrfs.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "lib/base/file.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"

#define RESERVE_SHARE 32
#define RESERVE_MIN (512 * (int64_t) MIB)
#define FLOOR_SHARE 16
#define FLOOR_MIN (64 * (int64_t) MIB)
#define METADATA_MIN (16 * (int64_t) MIB)
#define METADATA_COPIES 2

static _Atomic int64_t *promised; /* In memory that space-hostd shares with its children. */
static int counters = -EBADF;     /* The pool's allocation directory in sysfs. */

/* This mounts a sysfs of its own, since a container's /sys leaves out the file systems. */
static int open_counters(void) {
        struct btrfs_ioctl_fs_info_args info = {};
        char id[2 * BTRFS_FSID_SIZE + 1];

        auto_fd int pool = open(POOL, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (pool < 0 || ioctl(pool, BTRFS_IOC_FS_INFO, &info) < 0)
                return negative_errno();

        auto_fd int context = fsopen("sysfs", FSOPEN_CLOEXEC);
        if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
                return negative_errno();

        auto_fd int sysfs = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
        if (sysfs < 0)
                return negative_errno();

        hex_encode(info.fsid, sizeof(info.fsid), id);
        return checked(openat(sysfs,
                              FORMAT("fs/btrfs/%.8s-%.4s-%.4s-%.4s-%.12s/allocation", id, id + 8, id + 12,
                                     id + 16, id + 20),
                              O_PATH | O_DIRECTORY | O_CLOEXEC));
}

int room_setup(void) {
        void *shared =
                mmap(NULL, sizeof(*promised), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (shared == MAP_FAILED)
                return negative_errno();

        promised = shared;
        return room_measure(&(Room) {});
}

void room_forget_descriptors(void) {
        counters = -EBADF;
}

void room_set_promised(int64_t bytes) {
        *promised = bytes;
}

static int measure_free(int64_t available, int64_t *ret) {
        int64_t data_size, data_used, data_dirty, data_in_flight, metadata_size, metadata_used, emergency;
        const struct {
                const char *name;
                int64_t *value;
        } wanted[] = {
                { "data/total_bytes", &data_size },         { "data/bytes_used", &data_used },
                { "data/bytes_may_use", &data_dirty },      { "data/bytes_reserved", &data_in_flight },
                { "metadata/total_bytes", &metadata_size }, { "metadata/bytes_used", &metadata_used },
                { "global_rsv_size", &emergency },
        };

        for (size_t i = 0; i < ELEMENTSOF(wanted); i++) {
                int r = file_read_number(counters, wanted[i].name, "", wanted[i].value);
                if (r < 0)
                        return r;
        }

        /* Metadata can grow only into space that btrfs has not given to any chunk yet. Free space inside a
         * data chunk is of no use to it. */
        int64_t unallocated = MAX(available - (data_size - data_used), 0);
        int64_t for_metadata = metadata_size - metadata_used - emergency + unallocated / METADATA_COPIES;

        *ret = for_metadata < METADATA_MIN ? 0 : MAX(available - data_dirty - data_in_flight, 0);
        return 0;
}

int room_measure(Room *ret) {
        struct statvfs pool;

        if (counters < 0)
                counters = open_counters();
        if (counters < 0 || statvfs(POOL, &pool) < 0)
                return counters < 0 ? counters : negative_errno();

        *ret = (Room) { .size = (int64_t) (pool.f_blocks * pool.f_frsize),
                        .promised = promised ? *promised : 0 };
        ret->reserve = MAX(ret->size / RESERVE_SHARE, RESERVE_MIN);
        ret->floor = MAX(ret->reserve / FLOOR_SHARE, FLOOR_MIN);
        return measure_free((int64_t) (pool.f_bavail * pool.f_frsize), &ret->free);
}

int room_open_devices(void) {
        if (counters < 0)
                counters = open_counters();
        return counters < 0 ? counters
                            : checked(openat(counters, "../devices", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

int room_refuse(const Room *room, int64_t needed, int64_t kept, Fault *fault) {
        const int64_t mib = MIB;

        fault_set(fault, FAULT_FULL,
                  "the node's storage is full: %" PRId64 " MiB are free, %" PRId64 " are kept in reserve%s; "
                  "delete sandboxes, checkpoints, templates or volumes, or ask the operator for more",
                  MAX(room_left(room), 0) / mib, kept / mib,
                  needed >= mib ? FORMAT(", and this needs %" PRId64, needed / mib) : "");
        return -ENOSPC;
}

int room_require(int64_t bytes, Fault *fault) {
        Room room;

        int r = room_measure(&room);
        if (r < 0 || room_left(&room) - bytes >= room.reserve)
                return r;
        return fault ? room_refuse(&room, bytes, room.reserve, fault) : -ENOSPC;
}

int room_watch(Fault *fault) {
        return room_require(0, fault);
}
