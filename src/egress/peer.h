/* peer.h: the gateways that are connected. A task serves each. */
#pragma once

#include "egress/egress.h"

int peers_listen(Egress *egress, int listener);

/* Has the configs of a sandbox, of an organization or, with neither, of all be loaded again. */
void peers_invalidate(Egress *egress, const char *sandbox, const char *organization);

/* The same, and returns once no gateway goes by an older one. Those that do not say so in time are killed. */
int peers_refresh(Egress *egress, const char *sandbox, const char *organization, Fault *fault);
