/* batch.c: gathers pieces in memory, writes them to a nameless file, and deduplicates against that. */
#include "hostd/pool/batch.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "lib/base/file.h"

/* The most that is copied before the old extents are let go. It is also the most that btrfs deduplicates at
 * once. */
#define BATCH_SIZE (16 * (uint64_t) MIB)

void batch_done(Batch *batch) {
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

int batch_flush(Batch *batch) {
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

int batch_move(Batch *batch, Piece piece) {
        int r = 0;

        while (r >= 0 && piece.size > 0) {
                Piece part = { .offset = piece.offset,
                               .size = MIN(piece.size, BATCH_SIZE - batch->data.size) };
                char *out = buffer_reserve(&batch->data, part.size);

                /* A file that has been emptied meanwhile has nothing left to move. */
                ssize_t size = out ? pread(batch->file, out, part.size, (off_t) part.offset) : -1;
                if (size != (ssize_t) part.size)
                        return size < 0 ? negative_errno() : 0;

                batch->data.size += part.size;
                piece.offset += part.size;
                piece.size -= part.size;
                r = buffer_append(&batch->pieces, &part, sizeof(part));
                if (r >= 0 && batch->data.size == BATCH_SIZE)
                        r = batch_flush(batch);
        }
        return r;
}
