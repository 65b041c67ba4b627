/* parcel.h: a directory of plain files as one stream, which holds only how they differ from the files of the
 * same names in a parent directory. What users have stored is in this format, so nothing here may change its
 * meaning.
 *
 * The stream is PARCEL_MAGIC and records. A record is three little-endian 64-bit numbers: a kind, an offset
 * and a size.
 *
 *   1. A file of that size begins, and 32 bytes of name follow. In place of the offset stand flags:
 *      1 for a program, and 2 if it starts as a copy of the parent's, and not as zeros.
 *   2. Its bytes at that offset are those that follow.
 *   3. They are zero.
 *   4. The end. */
#pragma once

#include "lib/base/macro.h"

#define PARCEL_MAGIC "SPACEPCL1\n"

/* The parent may be -EBADF. Both block. */
int parcel_pack(int directory, int parent, int out);

/* Into an empty directory, durably. -EBADMSG for a stream that is not whole. require_room, unless it is NULL,
 * is asked before each write, and its error ends the unpacking. */
int parcel_unpack(int in, int parent, int directory, int (*require_room)(size_t bytes));
