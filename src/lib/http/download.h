/* download.h: the headers with which a client asks for a part of a file, and learns the file's name. */
#pragma once

#include "lib/base/buffer.h"

typedef struct ByteRange {
        int64_t offset, length;
} ByteRange;

/* Reads a Range header for a file of that size. Returns 1 and a range that is not empty and lies within the
 * file, or -ERANGE if the header asks for none of its bytes. Returns 0 for a header that a server may ignore
 * (RFC 9110, 14.2): a malformed one, another unit, or several ranges. */
int byte_range_parse(const char *header, int64_t size, ByteRange *ret);

/* Appends the value of a Content-Disposition under which a browser saves the file by that name, and a
 * NUL that the size does not count. */
int disposition_format(const char *name, Buffer *out);
