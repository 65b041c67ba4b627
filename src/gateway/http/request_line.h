/* request_line.h: reads the method and the target of an HTTP/1 request.
 *
 * llhttp knows a fixed list of methods and takes no byte outside ASCII in a target, while real clients send
 * methods such as LIST, and UTF-8 in a query. Neither part bears on a request's framing, so llhttp is given a
 * stand-in for them, and judges all the rest. */
#pragma once

#include <llhttp.h>

#include "lib/base/buffer.h"
#include "lib/netpolicy/request.h"

typedef struct RequestLine {
        char method[METHOD_MAX + 1];
        Buffer target; /* Once the line is whole, this ends with a NUL. It has no space or control byte. */
        bool has_method, is_whole;
} RequestLine;

/* Takes bytes up to the space after the target, and returns their number, or -EBADMSG or -E2BIG. Once the
 * line is whole, the parser has had the stand-in and expects the version of HTTP. */
ssize_t request_line_feed(RequestLine *line, llhttp_t *parser, const char *data, size_t size);

/* Makes it ready for the next request. */
void request_line_reset(RequestLine *line);
void request_line_done(RequestLine *line);
