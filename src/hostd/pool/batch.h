/* batch.h: moves pieces of a file into new extents, and leaves its bytes as they are.
 *
 * The pieces are copied, and the kernel deduplicates the file against the copy. It compares the bytes under
 * its locks and leaves a piece alone if they differ, so this is safe while a guest writes, and at any moment
 * of a crash. */
#pragma once

#include "hostd/pool/extents.h"

/* The copies are made in the directory, which must be on the same file system. Before each, require_room is
 * called, and its error ends the work. */
typedef struct Batch {
        int file, directory;
        int (*require_room)(size_t bytes);
        Buffer pieces; /* An array of Piece. */
        Buffer data;   /* Their bytes, one after the other. */
} Batch;

void batch_done(Batch *batch);

/* Only the piece's offset and size count. The move may wait until batch_flush(). */
int batch_move(Batch *batch, Piece piece);
int batch_flush(Batch *batch);
