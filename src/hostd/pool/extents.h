/* extents.h: which blocks of the pool a file holds, as btrfs itself records it. These functions need root and
 * may wait for the disk, so call them in a child.
 *
 * btrfs never overwrites data. It puts each write into a new extent of up to 128 MiB, and frees an extent
 * only when no file uses any part of it. So a file holds the whole of every extent of which it uses a piece,
 * and that can be thousands of times its size. stat() and FIEMAP report only the pieces. */
#pragma once

#include "hostd/pool/ranges.h"
#include "lib/base/json.h"

/* A run of a file that lies in one extent. */
typedef struct Piece {
        uint64_t extent, extent_size; /* The extent's address in the pool, and the room that it takes. */
        uint64_t offset, size;        /* Where the piece is in the file. */
        uint64_t offset_in_extent;
} Piece;

/* Appends the file's pieces to an array of Piece. Holes have none, and recent writes may have none yet. */
int extents_list(int fd, Buffer *pieces);

/* Returns when all that was written to the file has its pieces. */
int extents_settle(int fd);

/* Sorts an array of Piece by extent, and within an extent by offset. */
void pieces_sort(Buffer *pieces);

static inline Piece *pieces_begin(const Buffer *pieces) {
        return (void *) pieces->memory;
}

static inline size_t pieces_count(const Buffer *pieces) {
        return pieces->size / sizeof(Piece);
}

/* Appends the ranges in which two files have the same blocks of the pool or both have a hole, and therefore
 * the same bytes. No data is read. The files must be of one size, and nobody may be writing to them. */
int extents_in_common(int fd, int other, Buffer *ranges);

/* Whether the text is <area>/<id or digest> or machines/<id>/volume<slot>.img, which root may open. */
bool is_measurable(const char *name);

/* Adds up the extents that the named directories and files hold, each once, but for those that any of
 * "without" holds too. Of a machine only the drives count. A name that is missing is skipped. -ENOENT if all
 * of "names" are. */
int extents_measure(const json_t *names, const json_t *without, int64_t *ret_bytes);
