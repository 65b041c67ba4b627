/* compactor.c: passes over the drives that have changed, in a child, and rests in between. */
#include "hostd/pool/compactor.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "hostd/child.h"
#include "hostd/pool/compact.h"
#include "hostd/pool/merge.h"
#include "hostd/pool/replica.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/paths.h"

/* For one file in one pass, so that the others do not wait for it. What is shared is left to its next save.
 */
static const MergeLimits merge_limits = { .large_piece = LARGE_PIECE_OF_DRIVE, .copied = 256 * MIB };

/* Between two passes the task rests for so many times as long as the first took, within these bounds. */
#define REST_FACTOR 4
#define REST_MIN (5 * SEC)
#define REST_MAX MINUTE

/* A write gets its extent only when the kernel writes it back, up to half a minute later. */
#define WRITEBACK_DELAY MINUTE

/* Compaction may be what gets a low pool its room back, so it may draw on the upper half of the reserve. */
static int require_room(size_t bytes) {
        Room room;

        int r = room_measure(&room);
        return r < 0 || room_left(&room) - (int64_t) bytes >= room.reserve / 2 ? r : -ENOSPC;
}

static int compact_if_changed(int pool, const char *path, usec_t since) {
        struct stat status;

        if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_blocks == 0 ||
            status.st_ctime < (time_t) (since / SEC))
                return 0;

        auto_fd int fd = checked(open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
        if (fd < 0)
                return fd == -ENOENT ? 0 : fd;

        /* Merging comes first, since it may leave extents half used. */
        int r = merge_pieces(fd, merge_limits);
        return r < 0 && r != -ENOSPC ? r : compact_file(fd, pool, require_room);
}

/* A machine's saved memory is among the files, since each save overwrites a part of it. */
static int compact_changed(const void *since) {
        auto_fd int pool = checked(open(POOL, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
        auto_cleanup(globfree) glob_t files = {};
        int result = MIN(pool, 0);

        (void) replicas_remove();
        if (pool < 0 || glob(POOL "/{machines,volumes}/*/*", GLOB_BRACE | GLOB_NOSORT, NULL, &files) != 0)
                return result;

        for (size_t i = 0; i < files.gl_pathc; i++) {
                int r = compact_if_changed(pool, files.gl_pathv[i], *(const usec_t *) since);

                if (r < 0 && r != -ENOSPC)
                        log_errno(r, "Cannot compact %s", files.gl_pathv[i]);
                else if (r < 0)
                        result = r;
        }
        return result;
}

/* The rest ends with one of the pool's checks, so that it costs an idle node no wake-up of its own. */
static void take_rest(Holds *holds, usec_t span) {
        for (usec_t end = after(span); monotonic() < end;)
                (void) wait_queue_wait(&holds->changes, end + REST_MIN);
}

/* The first pass looks at every drive. A pool whose room has not changed of late needs no pass at all. */
static void keep_compacting(void *userdata) {
        Holds *holds = &((Host *) userdata)->holds;
        const Room *room = &holds->room;
        usec_t since = 0, quiet_at = 0, rest = 0;

        for (int64_t last_free = -1;; take_rest(holds, CLAMP(rest, REST_MIN, REST_MAX))) {
                if (room->free != last_free)
                        quiet_at = after(WRITEBACK_DELAY + REST_MAX);
                last_free = room->free;
                if (monotonic() >= quiet_at)
                        continue;

                /* The files' times are on the wall clock, which may have been set back. */
                usec_t began = monotonic(), next_since = wall_clock() - WRITEBACK_DELAY;
                since = MIN(since, next_since);
                if (run_in_child(compact_changed, &since) >= 0)
                        since = next_since;
                rest = REST_FACTOR * (monotonic() - began);
        }
}

int compaction_start(Host *host) {
        return task_spawn(keep_compacting, host, NULL);
}
