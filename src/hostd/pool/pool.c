/* pool.c: makes, clones and removes the pool's files.
 *
 * Nearly every copy here is a reflink, which shares the blocks of its source and takes no time or room. A
 * file that must never be seen half made is built under another name and then renamed. Each function can be
 * run again after it was interrupted. */
#include "hostd/pool/pool.h"

#include <btrfsutil.h>
#include <libgen.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "hostd/pool/merge.h"
#include "hostd/pool/replica.h"
#include "lib/base/cpus.h"
#include "lib/base/file.h"
#include "lib/base/program.h"
#include "lib/host/jail.h"

/* Empty files in a machine's directory. The first says that the file for saved memory has been prepared, and
 * the second that a save has begun and was not sealed. */
#define SEEDED_MARK "/seeded"
#define SAVING_MARK "/saving"

/* Holes smaller than this are filled, because the cost of a clone grows with the number of extents. */
#define COPY_BLOCK MIB

/* Clones of different sources still share one tree of btrfs, so more would gain little. */
#define CLONE_SOURCES_MAX 8

/* The VM is paused while a seal merges the pieces of its files. */
#define MERGED_BY_SEAL (32 * (uint64_t) MIB)
#define MERGED_FOR_EACH_WRITTEN 16

int pool_open(void) {
        static const char *const areas[] = { "kits",    "templates", "snapshots", "machines",
                                             "volumes", "blobs",     "replicas",  "jail" };
        struct statfs filesystem;

        auto_fd int pool = directory_ensure(AT_FDCWD, POOL, 0700);
        if (pool < 0)
                return pool;
        if (fstatfs(pool, &filesystem) < 0 || fchmod(pool, 0700) < 0)
                return negative_errno();
        if (filesystem.f_type != BTRFS_SUPER_MAGIC)
                return -EMEDIUMTYPE;

        for (size_t i = 0; i < ELEMENTSOF(areas); i++)
                if (mkdirat(pool, areas[i], 0700) < 0 && errno != EEXIST)
                        return negative_errno();

        int r = replicas_remove();
        return r < 0 ? r : TAKE_FD(pool);
}

int pool_sync(const char *path) {
        auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
        return fd < 0 ? negative_errno() : checked(fsync(fd));
}

static int remove_file(const char *path) {
        return unlink(path) < 0 && errno != ENOENT ? negative_errno() : 0;
}

/* A destination that exists keeps its inode, because a jail may have it mounted. */
static int clone_file(const char *from, const char *to, mode_t mode) {
        auto_fd int source = open(from, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        if (source < 0)
                return negative_errno();

        auto_fd int target = open(to, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
        if (target < 0)
                return negative_errno();

        bool never_changes = startswith(from, POOL "/snapshots/") || startswith(from, POOL "/templates/");
        return never_changes ? clone_side_by_side(source, target, MIN(cpus_usable(), CLONE_SOURCES_MAX))
                             : checked(ioctl(target, FICLONE, source));
}

static int copy_sparse(const char *from, const char *to) {
        struct stat status;
        auto_free char *block = malloc(COPY_BLOCK);
        auto_fd int source = open(from, O_RDONLY | O_CLOEXEC);
        if (!block || source < 0 || fstat(source, &status) < 0)
                return negative_errno();

        auto_fd int target =
                open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444 | (status.st_mode & 0111));
        if (target < 0)
                return negative_errno();

        for (off_t offset = 0; offset < status.st_size;) {
                off_t data = lseek(source, offset, SEEK_DATA);
                if (data < 0 && errno == ENXIO)
                        break;
                offset = MAX(offset, data - data % (off_t) COPY_BLOCK);

                ssize_t size = pread(source, block, COPY_BLOCK, offset);
                if (size <= 0)
                        return size < 0 ? negative_errno() : -EIO;

                bool is_zero = block[0] == 0 && memcmp(block, block + 1, (size_t) size - 1) == 0;
                int r = is_zero ? 0 : room_require(size, NULL);
                if (r < 0)
                        return r;
                if (!is_zero)
                        size = pwrite(target, block, (size_t) size, offset);
                if (size < 0)
                        return negative_errno();
                offset += size;
        }
        return ftruncate(target, status.st_size) < 0 ? negative_errno() : checked(fsync(target));
}

static const char *next_name(DIR *directory) {
        for (const struct dirent *entry = readdir(directory); entry; entry = readdir(directory))
                if (entry->d_name[0] != '.')
                        return entry->d_name;
        return NULL;
}

static int remove_directory(const char *path) {
        auto_dir DIR *directory = opendir(path);
        if (!directory)
                return errno == ENOENT ? 0 : negative_errno();

        for (const char *name = next_name(directory); name; name = next_name(directory))
                if (unlink(FORMAT("%s/%s", path, name)) < 0)
                        return negative_errno();
        return checked(rmdir(path));
}

int pool_remove(const char *path) {
        const char *doomed = FORMAT("%s.doomed", path);

        /* What earlier releases stored is in subvolumes. */
        if (btrfs_util_is_subvolume(path) == BTRFS_UTIL_OK)
                return btrfs_util_delete_subvolume(path, 0) == BTRFS_UTIL_OK ? 0 : negative_errno();

        /* A directory counts as whole while it has its name, so it loses that first. */
        int r = remove_directory(doomed);
        if (r >= 0 && rename(path, doomed) < 0)
                return errno == ENOENT ? 0 : negative_errno();
        return r < 0 ? r : remove_directory(doomed);
}

int pool_make_directory(const char *path) {
        int r = pool_remove(path);
        return r < 0 ? r : checked(mkdir(path, 0700));
}

int pool_import(const char *source, const char *destination) {
        if (access(destination, F_OK) >= 0)
                return 0;

        auto_dir DIR *directory = opendir(source);
        if (!directory)
                return negative_errno();

        const char *partial = FORMAT("%s.partial", destination);
        int r = pool_make_directory(partial);
        for (const char *name = next_name(directory); r >= 0 && name; name = next_name(directory))
                r = copy_sparse(FORMAT("%s/%s", source, name),
                                FORMAT("%s/%s", partial, streq(name, "root.img") ? "disk.img" : name));
        if (r >= 0)
                r = checked(rename(partial, destination));
        if (r >= 0)
                return pool_sync(destination);

        (void) pool_remove(partial);
        return r;
}

static int remove_saved_files(const char *machine) {
        int r = remove_file(POOL_PATH("machines", machine, SEEDED_MARK));
        if (r >= 0)
                r = remove_file(POOL_PATH("machines", machine, SAVING_MARK));
        if (r >= 0)
                r = remove_file(POOL_PATH("machines", machine, WORKING_SET_FILE));
        if (r >= 0)
                r = remove_file(POOL_PATH("machines", machine, JAIL_SAVED_MEMORY));
        return r < 0 ? r : remove_file(POOL_PATH("machines", machine, JAIL_SAVED_VMSTATE));
}

/* Creates the file if need be, never shrinks it, and hands it to the VMM's user. */
static int provide_file(const char *path, int64_t min_mib, uid_t uid) {
        struct stat status;
        off_t size = min_mib * (off_t) MIB;

        auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (fd < 0 || fstat(fd, &status) < 0 || (status.st_size < size && ftruncate(fd, size) < 0))
                return negative_errno();
        return fchown(fd, uid, uid) < 0 ? negative_errno() : checked(fchmod(fd, 0600));
}

static int replace_file(const char *path, const char *origin) {
        const char *next = FORMAT("%s.next", path);

        int r = clone_file(origin, next, 0600);
        return r < 0 ? r : checked(rename(next, path));
}

char *pool_drive_path(const char *machine, const Slots *slots, size_t drive, char out[512]) {
        if (drive == 0)
                return text_format(out, 512, "%s", POOL_PATH("machines", machine, JAIL_DISK));
        if (slots->all[drive - 1].volume.text[0] && !slots->all[drive - 1].is_copy &&
            !slots->all[drive - 1].is_scratch)
                return text_format(out, 512, "%s",
                                   POOL_PATH("volumes", slots->all[drive - 1].volume.text, JAIL_DISK));
        return text_format(out, 512, "%s", POOL_PATH("machines", machine, FORMAT(JAIL_VOLUME, drive - 1)));
}

/* Any account of any guest may write to the file system's top directory. */
static int format(const char *path, int64_t size_mib) {
        int r = pool_grow(path, size_mib);

        return r < 0 || ATTEMPT("/usr/sbin/mkfs.ext4", "-q", "-T", "default", "-b", "4096", "-m", "0", "-E",
                                "assume_storage_prezeroed=1,nodiscard,root_perms=0777", path)
                       ? r
                       : -EIO;
}

/* Makes an ext4 image, unless the file exists. */
static int make_file_system(const char *path, int64_t size_mib) {
        const char *next = FORMAT("%s.next", path);

        if (file_exists(path))
                return 0;

        int r = remove_file(next);
        if (r >= 0)
                r = format(next, size_mib);
        if (r >= 0)
                r = checked(rename(next, path));
        return r < 0 ? r : pool_sync(path);
}

int pool_fill_scratch(const char *path, const char *origin, int64_t size_mib) {
        if (origin)
                return clone_file(origin, path, 0600);
        return truncate(path, 0) < 0 ? negative_errno() : format(path, size_mib);
}

static int prepare_slot(const LaunchSpec *spec, size_t slot) {
        const char *path = DRIVE_PATH(spec->machine.text, &spec->slots, slot + 1),
                   *volume = spec->slots.all[slot].volume.text;
        const char *saved =
                POOL_PATH("snapshots", spec->snapshot ? spec->snapshot : "", FORMAT(JAIL_VOLUME, slot));
        int r = 0;

        if (spec->snapshot && volume[0] && file_exists(saved))
                r = replace_file(path, saved);
        else if (volume[0] && !file_exists(path))
                r = replace_file(path, POOL_PATH("volumes", volume, JAIL_DISK));
        return r < 0 ? r : provide_file(path, MAX(spec->slots.all[slot].size_mib, 1), spec->uid);
}

int pool_prepare_machine(const LaunchSpec *spec) {
        const char *machine = spec->machine.text, *disk = POOL_PATH("machines", machine, JAIL_DISK);
        int r = 0;

        if (mkdir(POOL_PATH("machines", machine, ""), 0700) < 0)
                r = errno == EEXIST ? remove_saved_files(machine) : negative_errno();
        if (r < 0)
                return r;

        /* Saved memory fits only the disk that was saved with it, so the disk of an earlier try is
         * replaced. */
        if (spec->snapshot)
                r = replace_file(disk, POOL_PATH("snapshots", spec->snapshot, JAIL_DISK));
        else if (access(disk, F_OK) < 0)
                r = spec->image.text[0]
                            ? replace_file(disk, POOL_PATH("snapshots", spec->image.text, JAIL_DISK))
                    : spec->template ? replace_file(disk, POOL_PATH("templates", spec->template, JAIL_DISK))
                                     : -ENOENT;

        if (r >= 0)
                r = provide_file(disk, spec->disk_mib, spec->uid);
        for (size_t i = 0; r >= 0 && i < spec->slots.count; i++)
                r = prepare_slot(spec, i);
        if (r >= 0)
                r = provide_file(POOL_PATH("machines", machine, JAIL_SAVED_MEMORY), 0, spec->uid);
        if (r >= 0)
                r = provide_file(POOL_PATH("machines", machine, JAIL_SAVED_VMSTATE), 0, spec->uid);
        return r;
}

static int set_mark(const char *machine, const char *mark) {
        return mknod(POOL_PATH("machines", machine, mark), S_IFREG | 0600, 0) < 0 && errno != EEXIST
                       ? negative_errno()
                       : 0;
}

bool pool_has_unfinished_save(const char *machine) {
        return file_exists(POOL_PATH("machines", machine, SAVING_MARK));
}

int pool_begin_save(const char *machine, const char *snapshot) {
        int r = 0;

        /* The snapshot's memory is cloned only once in a VM's life, since later saves build on the earlier
         * ones. */
        if (snapshot && !file_exists(POOL_PATH("machines", machine, SEEDED_MARK)))
                r = clone_file(POOL_PATH("snapshots", snapshot, JAIL_MEMORY),
                               POOL_PATH("machines", machine, JAIL_SAVED_MEMORY), 0600);
        if (r >= 0)
                r = set_mark(machine, SEEDED_MARK);
        return r < 0 ? r : set_mark(machine, SAVING_MARK);
}

/* The files are emptied and not removed, since the VMM's jail has them mounted. */
int pool_discard_save(const char *machine) {
        int r = set_mark(machine, SAVING_MARK);

        if (r >= 0)
                r = checked(truncate(POOL_PATH("machines", machine, JAIL_SAVED_MEMORY), 0));
        return r < 0 ? r : checked(truncate(POOL_PATH("machines", machine, JAIL_SAVED_VMSTATE), 0));
}

/* Nothing depends on the outcome. A restore can share with its base what stays of the memory. */
static void merge_before_seal(const char *path) {
        auto_fd int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        bool is_memory = streq(strrchr(path, '/'), JAIL_SAVED_MEMORY);

        if (fd >= 0)
                (void) merge_pieces(fd, (MergeLimits) { is_memory ? SHARED_RANGE_MIN : LARGE_PIECE_OF_DRIVE,
                                                        MERGED_BY_SEAL, MERGED_FOR_EACH_WRITTEN });
}

static int seal_file(const char *from, const char *to) {
        struct stat status;

        if (stat(from, &status) < 0)
                return negative_errno();
        if (status.st_size == 0)
                return 0; /* QEMU puts a clone's memory in vmstate. */

        merge_before_seal(from);

        int r = clone_file(from, to, 0444);
        return r < 0 ? r : pool_sync(to);
}

/* The directories need no sync, since btrfs logs a new file together with its new ancestors. Syncing
 * snapshots/ would commit the whole file system whenever an entry has lately been removed from it. */
static int finish_seal(const char *snapshot, int result) {
        if (result < 0)
                (void) pool_remove(POOL_PATH("snapshots", snapshot, ""));
        return result;
}

int pool_seal(const char *machine, const Slots *slots, const char *snapshot, bool with_memory) {
        static const char *const files[][2] = {
                { JAIL_DISK, JAIL_DISK },
                { JAIL_SAVED_MEMORY, JAIL_MEMORY },
                { JAIL_SAVED_VMSTATE, JAIL_VMSTATE },
        };

        int r = pool_make_directory(POOL_PATH("snapshots", snapshot, ""));
        for (size_t i = 0; r >= 0 && i < (with_memory ? ELEMENTSOF(files) : 1); i++)
                r = seal_file(POOL_PATH("machines", machine, files[i][0]),
                              POOL_PATH("snapshots", snapshot, files[i][1]));
        for (size_t i = 0; r >= 0 && i < slots->count; i++)
                if (slots->all[i].volume.text[0])
                        r = seal_file(DRIVE_PATH(machine, slots, i + 1),
                                      POOL_PATH("snapshots", snapshot, FORMAT(JAIL_VOLUME, i)));
        if (r >= 0 && with_memory && file_exists(POOL_PATH("machines", machine, WORKING_SET_FILE)))
                r = clone_file(POOL_PATH("machines", machine, WORKING_SET_FILE),
                               POOL_PATH("snapshots", snapshot, WORKING_SET_FILE), 0444);
        if (r >= 0 && with_memory)
                r = checked(access(POOL_PATH("snapshots", snapshot, JAIL_VMSTATE), F_OK));

        r = finish_seal(snapshot, r);
        return r < 0 || !with_memory ? r : remove_file(POOL_PATH("machines", machine, SAVING_MARK));
}

int pool_seal_drive(const char *path, const char *snapshot) {
        int r = pool_make_directory(POOL_PATH("snapshots", snapshot, ""));

        if (r >= 0)
                r = seal_file(path, POOL_PATH("snapshots", snapshot, JAIL_DISK));
        return finish_seal(snapshot, r);
}

int pool_flush_machine(const char *machine) {
        int r = remove_saved_files(machine);
        if (r >= 0)
                r = pool_sync(POOL_PATH("machines", machine, JAIL_DISK));
        return r == -ENOENT ? 0 : r;
}

static int reset_file(const char *path, const char *origin) {
        if (mkdir(dirname(FORMAT("%s", path)), 0700) < 0 && errno != EEXIST)
                return negative_errno();

        int r = replace_file(path, origin);
        return r < 0 ? r : pool_sync(path);
}

int pool_reset_disk(const char *machine, const Slots *slots, const char *snapshot) {
        int r = reset_file(POOL_PATH("machines", machine, JAIL_DISK),
                           POOL_PATH("snapshots", snapshot, JAIL_DISK));

        for (size_t i = 0; r >= 0 && i < slots->count; i++)
                if (slots->all[i].volume.text[0])
                        r = reset_file(DRIVE_PATH(machine, slots, i + 1),
                                       POOL_PATH("snapshots", snapshot, FORMAT(JAIL_VOLUME, i)));
        return r < 0 ? r : pool_flush_machine(machine);
}

int pool_reset_volume(const char *volume, const char *origin) {
        return reset_file(POOL_PATH("volumes", volume, JAIL_DISK), origin);
}

int pool_grow(const char *path, int64_t size_mib) {
        return provide_file(path, size_mib, (uid_t) -1);
}

int pool_make_volume(const char *volume, int64_t size_mib) {
        if (mkdir(POOL_PATH("volumes", volume, ""), 0700) < 0 && errno != EEXIST)
                return negative_errno();
        return make_file_system(POOL_PATH("volumes", volume, JAIL_DISK), size_mib);
}

int pool_punch(const char *path, const json_t *extents) {
        auto_fd int fd = checked(open(path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC));
        int r = MIN(fd, 0);

        for_each_item(extent, extents)
                if (r >= 0)
                        r = checked(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                              field_int(extent, "offset"), field_int(extent, "length")));
        return r;
}

int pool_prune(const char *path, const json_t *keep) {
        auto_dir DIR *directory = opendir(path);
        if (!directory)
                return negative_errno();

        int r = 0;
        for (const char *name = next_name(directory); r >= 0 && name; name = next_name(directory))
                if (!array_has_text(keep, name))
                        r = pool_remove(FORMAT("%s/%s", path, name));
        return r;
}
