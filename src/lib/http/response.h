/* response.h: reads the HTTP response of a server, through llhttp. A guest's is hostile input. */
#pragma once

#include <llhttp.h>

#include "lib/base/buffer.h"
#include "lib/http/header.h"

typedef struct Reply {
        llhttp_t parser;
        bool is_to_head; /* The request's method was HEAD. */

        unsigned status; /* Zero until the final head is in. */
        json_t *lines;
        int64_t length; /* The Content-Length, or -1. */
        bool is_complete;
        bool keeps_connection; /* Its end is certain, and the server will take another request after it. */
        Buffer *body;          /* Where the body goes; the caller may change it between pieces. */

        Buffer name, value;
        size_t head_size, head_size_max; /* The caller may change the limit before the first byte. */
        size_t framing_size;             /* All that has come since the last byte of the body. */
} Reply;

void reply_init(Reply *reply, Buffer *body, bool is_to_head);
void reply_done(Reply *reply);

/* Takes bytes from the buffer. It stops once after the head, and for good after a 101's, which leaves the new
 * protocol's first bytes there. -EBADMSG if it is not HTTP, or goes on for long with no body. */
int reply_parse(Reply *reply, Buffer *input);
/* The server has closed the connection. -EBADMSG if that is too soon. */
int reply_end(Reply *reply);
