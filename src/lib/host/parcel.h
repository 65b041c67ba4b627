/* parcel.h: a directory of plain files as one stream, which holds only how they differ from the files of the
 * same names in a parent directory. A rack's nodes pass snapshots to each other in this form:
 * src/worker/rack/parcel.h explains that path. What users have stored is in this format, so nothing here may
 * change its meaning.
 *
 * "btrfs send" does a similar job, and does not fit here:
 *   - Its receiver must have got the parent through "btrfs receive", since it finds the parent by a
 *     subvolume's UUID. The parent here is often a stock template, which each node imports by itself.
 *     A parcel needs only a parent with the same bytes.
 *   - The pool's snapshots are not btrfs snapshots of their parents. They are directories, whose files
 *     are reflinks.
 *   - A stream is unpacked as root. One of btrfs can make any path, link, device or attribute. This one
 *     can only make a few plain files in one directory, and its parser is small enough to fuzz.
 *
 * The stream is PARCEL_MAGIC and records. A record is three little-endian 64-bit numbers: a kind, an offset
 * and a size. The kinds are:
 *
 *   1. A file of that size begins, and 32 bytes of name follow. The offset's place holds flags: 1 if the file
 *      is executable, and 2 if it starts as a copy of the parent's file, and not as zeros.
 *   2. The file's bytes at that offset are those that follow.
 *   3. The file's bytes at that offset are zero.
 *   4. The stream ends. */
#pragma once

#include "lib/base/macro.h"

#define PARCEL_MAGIC "SPACEPCL1\n"

/* Both functions block, and take -EBADF for the parent of a directory that has none. */
int parcel_pack(int directory, int parent, int out);

/* Unpacks into an empty directory, and syncs each file. -EBADMSG for a stream that is not whole.
 * require_room, unless it is NULL, is asked before each write, and its error ends the unpacking. */
int parcel_unpack(int in, int parent, int directory, int (*require_room)(size_t bytes));
