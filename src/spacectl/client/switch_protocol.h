/* switch_protocol.h: a connection to a session that has left HTTP for another protocol. */
#pragma once

#include "spacectl/client/api.h"

/* Sends the request with these header lines, each of which ends in CRLF. If the transfer's status is then
 * 101, what it has received belongs to the new protocol. Otherwise it has failed like any other transfer. */
int switch_protocol(Transfer *transfer, const Origin *origin, const char *path, const Id *token,
                    const char *lines);

int switched_fd(const Transfer *transfer);

/* Both return a count, or -EAGAIN or -ECONNRESET; reading gives 0 at the end. TLS holds bytes back from
 * poll(), so read until -EAGAIN before waiting. */
ssize_t switched_read(Transfer *transfer, void *out, size_t max);
ssize_t switched_write(Transfer *transfer, const void *data, size_t size);
