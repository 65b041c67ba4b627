/* compact.h: keeps a drive from holding much more of the pool than its size.
 *
 * A drive that is overwritten in parts comes to use small pieces of many large extents, and holds all of
 * those (see extents.h). Compaction moves such pieces into a new extent, which frees the old ones. btrfs's
 * own defragmentation does not do the job, since it passes over a piece that it cannot merge with a
 * neighbour. */
#pragma once

#include <stddef.h>

/* Compacts one file, if it holds more than twice its data or a quarter more than its size. batch.h describes
 * the arguments. It may wait for the disk. */
int compact_file(int fd, int directory, int (*require_room)(size_t bytes));
