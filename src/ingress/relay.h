/* relay.h: carries bytes both ways between a TLS client and a local server, and reads none of them. Each side
 * is held back while the other is slow. */
#pragma once

#include <openssl/ssl.h>

#include "lib/base/clock.h"

/* Both are for a task, and need sockets that do not block. */
int relay_handshake(SSL *client, usec_t deadline);

/* Returns when the server has ended and the client has all that it sent, or when the client is gone. */
void relay_run(SSL *client, int server);
