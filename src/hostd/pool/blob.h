/* blob.h: uploads for builds. A child copies the bytes, unread, so that no daemon waits for the disk. */
#pragma once

#include "lib/base/uuid.h"

/* Returns a socket. A reader gets the size as an int64_t, and then the bytes. A writer sends the bytes, shuts
 * its side down, and gets an int: zero once they are durable, or -errno, which may come sooner. */
int blob_open(const Uuid *id, bool writes);
