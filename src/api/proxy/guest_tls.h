/* guest_tls.h: TLS to a server in a guest. Its certificate is not verified: the link leads nowhere else. */
#pragma once

#include "lib/service/guest/channel.h"

/* Shakes hands over a "dial" that is open. From then on the channel's socket carries the plain bytes. The
 * host, which may have a port, is the name that the server is asked for. */
int guest_tls_begin(Channel *channel, const char *host);
