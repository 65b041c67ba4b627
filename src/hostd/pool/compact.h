/* compact.h: keeps a drive from holding much more of the pool than its size.
 *
 * A drive that is overwritten in parts comes to use small pieces of many large extents, and holds all of
 * those (see extents.h). Compaction copies such pieces into a new extent, and has the kernel deduplicate the
 * drive against the copy, which frees the old extents. The kernel compares the bytes under its locks and
 * leaves a piece alone if they differ, so this is safe while a guest writes, and at any moment of a crash.
 * btrfs's own defragmentation does not do the job, since it passes over a piece that it cannot merge with a
 * neighbour. */
#pragma once

#include "hostd/host.h"

/* Starts the task that compacts the drives which have changed, those of sleeping sandboxes too. */
int compaction_start(Host *host);

/* Compacts one file, if it holds more than twice its data or a quarter more than its size. The copies are
 * made in the directory, which must be on the same file system. Before each it calls require_room, whose
 * error ends the work. It may wait for the disk. */
int compact_file(int fd, int directory, int (*require_room)(size_t bytes));
