/* response_head.h: collects the head of an HTTP/1 response, and mends what old or careless servers get wrong.
 *
 * Clients accept a line that ends without a CR, a value that is folded over lines, a space before a colon and
 * a Content-Length that is given twice, and RFC 9112 tells a proxy how to mend each. llhttp refuses them, or
 * takes them only in a mode that also lets control bytes through. So they are mended here, and llhttp then
 * judges the result strictly. */
#pragma once

#include "lib/base/buffer.h"

typedef struct ResponseHead {
        Buffer text;
        size_t line_start; /* The text before this is mended. */
        bool has_length, is_whole;
        int64_t length; /* The first Content-Length. */
} ResponseHead;

/* Takes bytes up to the end of the head, and returns their number. Returns -E2BIG, or -ENOMSG as soon as the
 * bytes cannot be HTTP. */
ssize_t response_head_feed(ResponseHead *head, const char *data, size_t size);

/* Makes it ready for the next response. */
void response_head_reset(ResponseHead *head);
