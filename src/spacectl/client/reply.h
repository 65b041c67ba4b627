/* reply.h: parses the server's reply to a request that asked to switch protocols. */
#pragma once

#include "lib/base/buffer.h"

/* Takes all that has arrived so far. has_ended says that no more will come.
 *
 * Returns 1 once the reply is complete. After status 101 the buffer then holds the first bytes of the new
 * protocol, and after any other status it holds the body. Returns 0 if more is needed, or -errno, and then
 * leaves the buffer as it is. The status is set as soon as the head is complete. */
int reply_parse(Buffer *received, bool has_ended, long *ret_status);
