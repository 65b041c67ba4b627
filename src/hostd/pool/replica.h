/* replica.h: lets many processes clone one file at the same time, as a fork's children do.
 *
 * btrfs locks the source of a clone for as long as it takes, which is in step with the file's extents. So a
 * process that had to wait for its source first makes a replica of it, which is one more source for everyone.
 * A replica is a clone too, and takes no room for data. It is never synced and may be removed at any moment.
 */
#pragma once

#include <stddef.h>

/* Clones a file that never changes into an empty one. At most so many sources are used, the file included. */
int clone_side_by_side(int source, int target, size_t sources_max);

/* Removes all replicas. They would hold the blocks of files that have been deleted, and after a crash they
 * may not be whole. */
int replicas_remove(void);
