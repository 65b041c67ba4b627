/* compact.c: finds the drives that hold extents which they hardly use, and moves their data out of those. */
#include "hostd/pool/compact.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "hostd/child.h"
#include "hostd/pool/extents.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/paths.h"

/* Less waste than this is not worth any work. */
#define WASTE_MIN (16 * (uint64_t) MIB)

/* The most that is copied before the old extents are let go. It is also the most that btrfs deduplicates at
 * once. */
#define BATCH_SIZE (16 * (uint64_t) MIB)

/* Between two passes the task rests for so many times as long as the first took, within these bounds. */
#define REST_FACTOR 4
#define REST_MIN (5 * SEC)
#define REST_MAX MINUTE

/* A write gets its extent only when the kernel writes it back, up to half a minute later. */
#define WRITEBACK_DELAY MINUTE

typedef struct Batch {
        int file, directory;
        int (*require_room)(size_t bytes);
        Buffer pieces; /* An array of Piece. */
        Buffer data;   /* Their bytes, one after the other. */
} Batch;

static void batch_done(Batch *batch) {
        buffer_done(&batch->pieces);
        buffer_done(&batch->data);
}

static int deduplicate(int copy, uint64_t copy_offset, int file, const Piece *piece) {
        union {
                struct file_dedupe_range range;
                char room[sizeof(struct file_dedupe_range) + sizeof(struct file_dedupe_range_info)];
        } request = { .range = { .src_offset = copy_offset, .src_length = piece->size, .dest_count = 1 } };

        request.range.info[0] =
                (struct file_dedupe_range_info) { .dest_fd = file, .dest_offset = piece->offset };
        return ioctl(copy, FIDEDUPERANGE, &request) < 0 ? negative_errno()
                                                        : MIN(request.range.info[0].status, 0);
}

static int flush_batch(Batch *batch) {
        if (batch->data.size == 0)
                return 0;

        int r = batch->require_room(batch->data.size);
        auto_fd int copy =
                r < 0 ? r : checked(openat(batch->directory, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));

        /* Without the sync, each piece would be written back by itself, and get an extent of its own. */
        r = copy < 0 ? copy : write_all(copy, buffer_data(&batch->data), batch->data.size);
        if (r >= 0)
                r = checked(fdatasync(copy));

        uint64_t offset = 0;
        for (size_t i = 0; r >= 0 && i < pieces_count(&batch->pieces); i++) {
                const Piece *piece = pieces_begin(&batch->pieces) + i;

                r = deduplicate(copy, offset, batch->file, piece);
                offset += piece->size;
        }
        batch_done(batch);
        return r;
}

static int move_piece(Batch *batch, Piece rest) {
        int r = 0;

        while (r >= 0 && rest.size > 0) {
                Piece part = { .offset = rest.offset, .size = MIN(rest.size, BATCH_SIZE - batch->data.size) };
                char *out = buffer_reserve(&batch->data, part.size);

                /* A file that has been emptied meanwhile has nothing left to move. */
                ssize_t size = out ? pread(batch->file, out, part.size, (off_t) part.offset) : -1;
                if (size != (ssize_t) part.size)
                        return size < 0 ? negative_errno() : 0;

                batch->data.size += part.size;
                rest.offset += part.size;
                rest.size -= part.size;
                r = buffer_append(&batch->pieces, &part, sizeof(part));
                if (r >= 0 && batch->data.size == BATCH_SIZE)
                        r = flush_batch(batch);
        }
        return r;
}

/* What a file has of one extent: the pieces from one index of a sorted array up to another. */
typedef struct Use {
        size_t begin, end;
        uint64_t used, wasted;
} Use;

static Use use_from(const Buffer *pieces, size_t begin) {
        const Piece *all = pieces_begin(pieces);
        Use use = { begin, .end = begin };

        while (use.end < pieces_count(pieces) && all[use.end].extent == all[begin].extent)
                use.used += all[use.end++].size;
        if (use.used > 0 && all[begin].extent_size > use.used)
                use.wasted = all[begin].extent_size - use.used;
        return use;
}

static bool is_shared(int fd, const Piece *piece) {
        union {
                struct fiemap map;
                char room[sizeof(struct fiemap) + sizeof(struct fiemap_extent)];
        } request = { .room = {} };

        request.map = (struct fiemap) { .fm_start = piece->offset, .fm_length = 1, .fm_extent_count = 1 };
        return ioctl(fd, FS_IOC_FIEMAP, &request) >= 0 &&
               (request.map.fm_extents[0].fe_flags & FIEMAP_EXTENT_SHARED);
}

/* Moving out of an extent that other files share frees nothing, and would give each clone of a template a
 * copy of its own. It is done only for a file that holds too much for its size, because those other files may
 * be deleted at any time, and nothing would then bring this one here again. */
int compact_file(int fd, int directory, int (*require_room)(size_t bytes)) {
        auto_cleanup(batch_done) Batch batch = { fd, directory, .require_room = require_room };
        auto_buffer Buffer pieces = {};
        uint64_t used = 0, wasted = 0;
        struct stat status;

        int r = fstat(fd, &status) < 0 ? negative_errno() : extents_list(fd, &pieces);
        if (r < 0)
                return r;

        pieces_sort(&pieces);
        for (Use use = use_from(&pieces, 0); use.used > 0; use = use_from(&pieces, use.end)) {
                used += use.used;
                wasted += use.wasted;
        }

        uint64_t most = (uint64_t) status.st_size / 4 * 5;
        uint64_t allowed = MAX(MIN(used, most - MIN(used, most)), WASTE_MIN);
        if (wasted <= allowed)
                return 0;

        /* The extents that stay waste at most half of what is allowed, so the next compaction is a long way
         * off. */
        double tolerated = (double) allowed / 2 / (double) used;
        for (Use use = use_from(&pieces, 0); r >= 0 && use.used > 0; use = use_from(&pieces, use.end))
                if ((double) use.wasted > tolerated * (double) use.used &&
                    (used + wasted > most || !is_shared(fd, pieces_begin(&pieces) + use.begin)))
                        for (size_t i = use.begin; r >= 0 && i < use.end; i++)
                                r = move_piece(&batch, pieces_begin(&pieces)[i]);
        return r < 0 ? r : flush_batch(&batch);
}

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
        return fd >= 0 ? compact_file(fd, pool, require_room) : fd == -ENOENT ? 0 : fd;
}

/* A machine's saved memory is among the files, since each save overwrites a part of it. */
static int compact_changed(const void *since) {
        auto_fd int pool = checked(open(POOL, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
        auto_cleanup(globfree) glob_t files = {};
        int result = MIN(pool, 0);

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

/* The first pass looks at every drive. A pool whose room has not changed of late needs no pass at all. */
static void keep_compacting(void *userdata) {
        const Room *room = &((Host *) userdata)->holds.room;
        usec_t since = 0, quiet_at = 0, rest = 0;

        for (int64_t last_free = -1;; task_sleep(CLAMP(rest, REST_MIN, REST_MAX))) {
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
