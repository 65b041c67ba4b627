/* merge.c: finds a file's runs of small pieces, and moves those with the most pieces for their size first. */
#include "hostd/pool/merge.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "hostd/pool/batch.h"
#include "lib/base/paths.h"
#include "lib/host/room.h"

/* A clone takes about 7 µs for each piece. */
#define PIECES_WORTH_MERGING 1024

#define RUN_PIECES_MIN 3
#define RUN_SIZE MIB
#define PIECES_PER_CALL 4096

/* Small pieces that follow each other without a gap. */
typedef struct Run {
        FileRange range;
        uint64_t pieces, shared_bytes;
} Run;

typedef struct Survey {
        Buffer runs; /* An array of Run. */
        Run current;
        uint64_t own_bytes;
} Survey;

static void survey_done(Survey *survey) {
        buffer_done(&survey->runs);
}

static int end_run(Survey *survey) {
        Run run = survey->current;

        survey->current = (Run) {};
        return run.pieces < RUN_PIECES_MIN ? 0 : buffer_append(&survey->runs, &run, sizeof(run));
}

static int add_piece(Survey *survey, const struct fiemap_extent *piece) {
        Run *run = &survey->current;

        int r = piece->fe_logical != range_end(run->range) || run->range.size >= RUN_SIZE ? end_run(survey)
                                                                                          : 0;
        if (run->pieces++ == 0)
                run->range.offset = piece->fe_logical;
        run->range.size += piece->fe_length;
        *(piece->fe_flags & FIEMAP_EXTENT_SHARED ? &run->shared_bytes : &survey->own_bytes) +=
                piece->fe_length;
        return r;
}

static int survey_file(int fd, uint64_t large_piece, Survey *survey) {
        auto_free struct fiemap *map =
                calloc(1, sizeof(*map) + PIECES_PER_CALL * sizeof(struct fiemap_extent));
        if (!map)
                return -ENOMEM;

        for (uint64_t offset = 0;;) {
                *map = (struct fiemap) { .fm_start = offset,
                                         .fm_length = FIEMAP_MAX_OFFSET - offset,
                                         .fm_flags = offset == 0 ? FIEMAP_FLAG_SYNC : 0,
                                         .fm_extent_count = PIECES_PER_CALL };

                int r = checked(ioctl(fd, FS_IOC_FIEMAP, map));
                for (uint32_t i = 0; r >= 0 && i < map->fm_mapped_extents; i++) {
                        const struct fiemap_extent *piece = map->fm_extents + i;

                        r = piece->fe_length < large_piece ? add_piece(survey, piece) : 0;
                        offset = piece->fe_logical + piece->fe_length;
                }
                if (r < 0 || map->fm_mapped_extents < PIECES_PER_CALL)
                        return r < 0 ? r : end_run(survey);
        }
}

static int compare_density(const void *left, const void *right) {
        const Run *a = left, *b = right;
        uint64_t of_a = a->pieces * b->range.size, of_b = b->pieces * a->range.size;

        return (of_a < of_b) - (of_a > of_b);
}

static int require_room(size_t bytes) {
        return room_require((int64_t) bytes, NULL);
}

static int move_runs(int fd, Survey *survey, MergeLimits limits) {
        auto_fd int pool = checked(open(POOL, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
        auto_cleanup(batch_done) Batch batch = { fd, pool, .require_room = require_room };
        uint64_t shared_left = limits.shared_for_each_own * survey->own_bytes, left = limits.copied;
        size_t count = survey->runs.size / sizeof(Run);
        Run *runs = (void *) survey->runs.memory;
        int r = MIN(pool, 0);

        qsort(runs, count, sizeof(Run), compare_density);
        for (const Run *run = runs; r >= 0 && run < runs + count; run++)
                if (run->range.size <= left && run->shared_bytes <= shared_left) {
                        left -= run->range.size;
                        shared_left -= run->shared_bytes;
                        r = batch_move(&batch,
                                       (Piece) { .offset = run->range.offset, .size = run->range.size });

                        /* The last piece that is left of an extent holds all of it, so these are kept small.
                         */
                        if (r >= 0 && batch.data.size >= RUN_SIZE)
                                r = batch_flush(&batch);
                }
        return r < 0 ? r : batch_flush(&batch);
}

int merge_pieces(int fd, MergeLimits limits) {
        auto_cleanup(survey_done) Survey survey = {};
        auto_buffer Buffer pieces = {};

        /* This list is much cheaper than the survey, since it does not say what is shared. */
        int r = extents_list(fd, &pieces);
        if (r < 0 || pieces_count(&pieces) < PIECES_WORTH_MERGING)
                return r;

        r = survey_file(fd, limits.large_piece, &survey);
        return r < 0 || survey.runs.size == 0 ? r : move_runs(fd, &survey, limits);
}
