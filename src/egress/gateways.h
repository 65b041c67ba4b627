/* gateways.h: the gateways that are connected. A task serves each. */
#pragma once

#include "egress/egress.h"

int gateways_listen(Egress *egress, int listener);

/* Has new configs sent to the gateway of a sandbox, to those of an organization or, if both are NULL,
 * to all. */
void gateways_invalidate(Egress *egress, const char *sandbox, const char *organization);

/* The same, and returns once no gateway goes by an older config. One that does not acknowledge the new one in
 * time is killed. */
int gateways_refresh(Egress *egress, const char *sandbox, const char *organization, Fault *fault);
