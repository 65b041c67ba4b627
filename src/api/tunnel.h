/* tunnel.h: bytes both ways between a client's socket and a port of a guest. */
#pragma once

#include "lib/service/channel.h"

/* Returns when both directions have ended, or the sandbox's VM has, or is_allowed() says no after a change to
 * the sandbox. The buffers hold what each side has sent already. */
void tunnel_run(Channel *channel, int client, Buffer *up, Buffer *down, bool (*is_allowed)(void *userdata),
                void *userdata);
