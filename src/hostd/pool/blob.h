/* blob.h: the uploads that builds use, called blobs. */
#pragma once

#include "lib/base/uuid.h"

/* Returns a socket to a child that copies the blob. A reader gets the size as an int64_t, and then the bytes.
 * A writer sends the bytes, shuts its side down, and gets an int: zero once they are durable, or -errno,
 * which may come sooner. */
int blob_open(const Uuid *id, bool writes);
