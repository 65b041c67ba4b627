/* replica.c: finds a source that nobody is cloning, by a lock on each. The locks only spread the work, and
 * protect nothing. */
#include "hostd/pool/replica.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/fs.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"

#define REPLICAS POOL "/replicas"

/* btrfs gives no file the number of an earlier one while it is mounted. */
#define REPLICA_PATH(origin, number)                                                                         \
        FORMAT(REPLICAS "/%ju-%ju.%zu", (uintmax_t) (origin)->st_dev, (uintmax_t) (origin)->st_ino, (number))

#define RETRY_DELAY (2 * MSEC)

/* A source that comes free sooner than this is not worth a replica. */
#define WAIT_WORTH_REPLICA (5 * MSEC)

/* The holder of a lock may be frozen. After this long, a clone queues in the kernel instead. */
#define WAIT_MAX SEC

/* Returns the source or a replica, locked, or -EBUSY. If fewer replicas exist
 * than may, ret_missing gets the number of the next. */
static int lock_any(int source, const struct stat *origin, size_t sources_max, size_t *ret_missing) {
        int found = -EBUSY;

        *ret_missing = 0;
        for (size_t i = 0; i < sources_max && *ret_missing == 0; i++) {
                auto_fd int fd = i == 0 ? fcntl(source, F_DUPFD_CLOEXEC, 0)
                                        : open(REPLICA_PATH(origin, i), O_RDONLY | O_CLOEXEC);

                if (fd < 0)
                        *ret_missing = i;
                else if (found < 0 && flock(fd, LOCK_EX | LOCK_NB) >= 0)
                        found = TAKE_FD(fd);
        }
        return found;
}

/* Returns the replica, locked. It gets its name only when it is whole, and another may have taken that. */
static int make_replica(int source, const struct stat *origin, size_t number, size_t sources_max) {
        auto_fd int fd = open(REPLICAS, O_TMPFILE | O_RDWR | O_CLOEXEC, 0400);

        if (fd < 0 || flock(fd, LOCK_EX) < 0 || ioctl(fd, FICLONE, source) < 0)
                return negative_errno();
        while (number < sources_max && linkat(AT_FDCWD, FORMAT("/proc/self/fd/%d", fd), AT_FDCWD,
                                              REPLICA_PATH(origin, number), AT_SYMLINK_FOLLOW) < 0)
                number++;
        return TAKE_FD(fd);
}

int clone_side_by_side(int source, int target, size_t sources_max) {
        usec_t began = monotonic();
        auto_fd int chosen = -EBADF;
        struct stat origin;
        size_t missing;

        if (fstat(source, &origin) < 0)
                return negative_errno();
        while ((chosen = lock_any(source, &origin, sources_max, &missing)) < 0 &&
               monotonic() < began + WAIT_MAX)
                (void) usleep(RETRY_DELAY);

        auto_fd int replica = chosen >= 0 && missing > 0 && monotonic() >= began + WAIT_WORTH_REPLICA
                                      ? make_replica(chosen, &origin, missing, sources_max)
                                      : -EBADF;
        if (replica >= 0)
                (void) flock(chosen, LOCK_UN);

        int r = checked(ioctl(target, FICLONE, replica >= 0 ? replica : chosen >= 0 ? chosen : source));
        (void) flock(source, LOCK_UN);
        return r;
}

int replicas_remove(void) {
        auto_cleanup(globfree) glob_t files = {};

        (void) glob(REPLICAS "/*", GLOB_NOSORT, NULL, &files);
        for (size_t i = 0; i < files.gl_pathc; i++)
                if (unlink(files.gl_pathv[i]) < 0 && errno != ENOENT)
                        return negative_errno();
        return 0;
}
