/* merge.h: keeps a file from falling into ever more pieces.
 *
 * Each scattered write splits an extent, and a clone takes time for every piece. Merging gives a run of small
 * pieces one extent again. A piece that other files share then takes its room twice, so only a file's own
 * writes pay for copying those. Otherwise each child of a fork would copy all that was in pieces in its
 * parent. */
#pragma once

#include <stdint.h>

#include "lib/base/macro.h"

#define LARGE_PIECE_OF_DRIVE (256 * (uint64_t) KIB)

typedef struct MergeLimits {
        uint64_t large_piece;         /* A piece of this size or more stays as it is. */
        uint64_t copied;              /* In all. */
        uint64_t shared_for_each_own; /* How many shared bytes may be copied for each unshared one in a small
                                         piece. */
} MergeLimits;

/* Does nothing to a file that has few pieces. It takes nothing from the pool's reserve, and may wait for the
 * disk. */
int merge_pieces(int fd, MergeLimits limits);
