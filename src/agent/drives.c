/* drives.c: finds, mounts and grows the guest's drives, and reports their free space.
 *
 * Firecracker's drives have no discard, so deleted files would take room in the pool for ever. Instead the
 * "free_space" call freezes a file system and lists its free extents, and the host punches those out of the
 * drive's file. */
#include "agent/drives.h"

#include <inttypes.h>
#include <linux/ext4.h>
#include <linux/fsmap.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "agent/calls.h"
#include "agent/files/files.h"
#include "agent/process/cgroup.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

#define GROWTH_TIMEOUT (10 * SEC)
#define SECTOR_SIZE 512
#define WORTH_REPORTING (16 * MIB)
#define EXTENT_SIZE_MIN (64 * KIB)
#define MAP_RECORDS 1024

static int open_device(const char *name) {
        return checked(open(FORMAT("/dev/%s", name), O_RDONLY | O_CLOEXEC));
}

/* Works out which device is which. The drive of modules is the VM's second, and the only one that is
 * read-only, which shows the order: QEMU numbers the drives backwards. */
int drives_find(Drives *drives) {
        int count = 0, modules = -1;

        for (; count < 2 + VOLUMES_MAX; count++) {
                auto_fd int fd = open_device(FORMAT("vd%c", 'a' + count));
                int is_read_only;

                if (fd < 0)
                        break;
                if (ioctl(fd, BLKROGET, &is_read_only) >= 0 && is_read_only)
                        modules = count;
        }
        if (count < 2 || (modules != 1 && modules != count - 2))
                return -ENODEV;

        text_set(drives->modules, "vd%c", 'a' + modules);
        for (int i = 0; i <= VOLUMES_MAX; i++) {
                int place = i == 0 ? 0 : i + 1;

                drives->all[i] = (Drive) { .mount = -EBADF, .report = -EBADF };
                if (place < count)
                        text_set(drives->all[i].name, "vd%c",
                                 'a' + (modules == 1 ? place : count - 1 - place));
        }
        return 0;
}

/* The kernel learns of a larger device from an interrupt, a moment after the VMM was told. */
static int await_size(const Drive *drive, uint64_t wanted) {
        auto_fd int device = open_device(drive->name);
        uint64_t size = 0;

        for (usec_t deadline = after(GROWTH_TIMEOUT); device >= 0; usleep(2 * MSEC)) {
                if (ioctl(device, BLKGETSIZE64, &size) < 0)
                        return negative_errno();
                if (size >= wanted || monotonic() > deadline)
                        return size >= wanted ? 0 : -ETIMEDOUT;
        }
        return device;
}

static int mount_volume(Drive *drive, const json_t *volume) {
        const char *path = field_text_or(volume, "path", "");

        int r = make_parents(FORMAT("%s/", path));
        if (r >= 0)
                r = checked(mount(FORMAT("/dev/%s", drive->name), path, "ext4",
                                  MS_NOATIME | (field_bool(volume, "read_only") ? MS_RDONLY : 0),
                                  "noinit_itable"));
        if (r < 0)
                return r;

        drive->mount = checked(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
        if (drive->mount < 0)
                return drive->mount;

        /* Programs such as initdb want an empty directory. */
        (void) unlinkat(drive->mount, "lost+found", AT_REMOVEDIR);
        return 0;
}

static int set_mount_option(const Drive *drive, const char *option) {
        auto_fd int context = fspick(drive->mount, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);

        return context < 0 || fsconfig(context, FSCONFIG_SET_FLAG, option, NULL, 0) < 0
                       ? negative_errno()
                       : checked(fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0));
}

/* Under noinit_itable, ext4 zeroes the new inode tables as it grows: a 64th of the growth, in thousands of
 * writes, to a part of a sparse file that is zero already. Under init_itable it leaves that to a thread,
 * which never comes to it because the option is taken back. */
static int grow(const Drive *drive, uint64_t blocks) {
        (void) set_mount_option(drive, "init_itable");
        int r = checked(ioctl(drive->mount, EXT4_IOC_RESIZE_FS, &blocks));
        (void) set_mount_option(drive, "noinit_itable");
        return r;
}

static int apply(Drive *drive, const json_t *volume, int64_t size_mib) {
        uint64_t size = (uint64_t) size_mib * MIB;
        struct statfs filesystem;

        if (size_mib <= drive->size_mib)
                return 0;

        int r = await_size(drive, size);
        if (r >= 0 && drive->mount < 0)
                r = mount_volume(drive, volume);
        if (r >= 0)
                r = checked(fstatfs(drive->mount, &filesystem));
        if (r >= 0 && !field_bool(volume, "read_only"))
                r = grow(drive, size / (uint64_t) filesystem.f_bsize);
        if (r >= 0)
                drive->size_mib = size_mib;
        return r;
}

json_t *drives_apply(Drives *drives, const json_t *activation) {
        int r = apply(&drives->all[0], NULL, field_int(activation, "disk_mib"));
        json_t *problem = r < 0 ? json_sprintf("cannot grow the disk: %s", strerror(-r)) : NULL;

        for (size_t i = 0; i < VOLUMES_MAX; i++) {
                const json_t *volume = json_array_get(field(activation, "volumes"), i);

                r = apply(&drives->all[i + 1], volume, field_int(volume, "size_mib"));
                if (r < 0 && !problem)
                        problem = json_sprintf("cannot mount or grow the volume at %s: %s",
                                               field_text_or(volume, "path", ""), strerror(-r));
        }
        return problem;
}

static bool measure(const Drive *drive, int64_t *ret_written, int64_t *ret_used) {
        struct statfs filesystem;
        char text[256], *rest = text;

        if (fstatfs(drive->mount, &filesystem) < 0 || (filesystem.f_flags & MS_RDONLY) ||
            file_read(AT_FDCWD, FORMAT("/sys/block/%s/stat", drive->name), text, sizeof(text)) < 0)
                return false;

        /* The seventh number counts the sectors written. */
        for (int i = 0; i < 7; i++)
                *ret_written = strtoll(rest, &rest, 10) * SECTOR_SIZE;
        *ret_used = (int64_t) (filesystem.f_blocks - filesystem.f_bfree) * filesystem.f_bsize;
        return true;
}

/* Bytes that were written without adding to the space in use have been deleted or overwritten. */
json_t *drives_worth_reporting(const Drives *drives) {
        json_t *numbers = json_array();

        for (size_t i = 0; i < ELEMENTSOF(drives->all); i++) {
                const Drive *drive = &drives->all[i];
                int64_t written, used;

                if (measure(drive, &written, &used) &&
                    (!drive->was_reported ||
                     written - drive->written - (used - drive->used) >= (int64_t) WORTH_REPORTING))
                        json_array_append_new(numbers, json_integer((json_int_t) i));
        }
        return numbers;
}

void drives_thaw(Drives *drives) {
        for (size_t i = 0; i < ELEMENTSOF(drives->all); i++) {
                Drive *drive = &drives->all[i];

                /* The helper also thaws when it finds its connection closed, which covers a freeze that has
                 * not taken effect yet. */
                if (drive->report >= 0) {
                        (void) shutdown(drive->report, SHUT_RDWR);
                        (void) ioctl(drive->mount, FITHAW);
                }
                fd_close(&drive->report);
        }
}

static int send_free_extents(Helper *helper) {
        auto_free struct fsmap_head *map = calloc(1, fsmap_sizeof(MAP_RECORDS));
        int r = 0;

        if (!map)
                return -ENOMEM;
        map->fmh_count = MAP_RECORDS;
        map->fmh_keys[1] =
                (struct fsmap) { UINT32_MAX, UINT32_MAX, UINT64_MAX, UINT64_MAX, .fmr_offset = UINT64_MAX };

        while (r >= 0 && (r = checked(ioctl(helper->extra_fd, FS_IOC_GETFSMAP, map))) >= 0 &&
               map->fmh_entries > 0) {
                for (const struct fsmap *record = map->fmh_recs;
                     r >= 0 && record < map->fmh_recs + map->fmh_entries; record++)
                        if ((record->fmr_flags & FMR_OF_SPECIAL_OWNER) && record->fmr_owner == FMR_OWN_FREE &&
                            record->fmr_length >= EXTENT_SIZE_MIN)
                                r = helper_add_item(helper,
                                                    json_pack("[II]", (json_int_t) record->fmr_physical,
                                                              (json_int_t) record->fmr_length));
                if (map->fmh_recs[map->fmh_entries - 1].fmr_flags & FMR_OF_LAST)
                        break;
                fsmap_advance(map);
        }
        return r < 0 ? r : helper_flush_items(helper);
}

/* The file system stays frozen until the connection ends, so that the list stays true. */
static json_t *work_free_space(Helper *helper) {
        if (ioctl(helper->extra_fd, FIFREEZE) < 0)
                return helper_failure(negative_errno(), "freeze", "the file system");

        int r = send_free_extents(helper);
        if (r >= 0 && helper_send(helper, json_object()) >= 0)
                (void) helper_receive_data(helper, &(const void *) { NULL });

        (void) ioctl(helper->extra_fd, FITHAW);
        return r < 0 ? helper_failure(r, "map", "the file system") : NULL;
}

json_t *call_free_space(Connection *connection, json_t *request) {
        Drive *drive = &connection->agent->drives.all[CLAMP(field_int(request, "drive"), 0, VOLUMES_MAX)];

        int r = helper_start(connection, request, GROUP_NONE, drive->mount, work_free_space);
        if (r < 0)
                return helper_failure(r, "start", "a helper");

        fd_close(&drive->report);
        drive->report = fcntl(sd_event_source_get_io_fd(connection->socket), F_DUPFD_CLOEXEC, 0);
        drive->was_reported = measure(drive, &drive->written, &drive->used);
        return NULL;
}
