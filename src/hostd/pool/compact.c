/* compact.c: finds the extents that a file holds and hardly uses, and moves its data out of those. */
#include "hostd/pool/compact.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "hostd/pool/batch.h"

/* Less waste than this is not worth any work. */
#define WASTE_MIN (16 * (uint64_t) MIB)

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
                                r = batch_move(&batch, pieces_begin(&pieces)[i]);
        return r < 0 ? r : batch_flush(&batch);
}
