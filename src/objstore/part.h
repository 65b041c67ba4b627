/* part.h: one object of a parcel: a piece of its stream, compressed with zstd and then encrypted with
 * AES-256-CTR. The database has the key and the object's SHA-256, so the store can neither read a part nor
 * change one unnoticed. */
#pragma once

#include "lib/base/buffer.h"

#define PART_SIZE (16 * MIB)
#define PART_STORED_MAX (PART_SIZE + MIB)

/* Both replace what out holds. The key is the parcel's, in hex, and the number is the part's place in the
 * parcel. */
int part_encode(const Buffer *plain, const char *key, uint64_t number, Buffer *out);
int part_decode(Buffer *stored, const char *key, uint64_t number, Buffer *out);
