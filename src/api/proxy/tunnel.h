/* tunnel.h: bytes both ways between a client's socket and a port of a guest. */
#pragma once

#include "api/proxy/proxy.h"
#include "lib/service/guest/channel.h"

/* Returns when both directions have ended, the sandbox's VM has gone, the request is cut, or is_allowed()
 * says no after a change to the sandbox. The buffers hold what each side has sent already. */
void tunnel_run(const Forward *forward, Channel *channel, int client, Buffer *up, Buffer *down);
