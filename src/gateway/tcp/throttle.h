/* throttle.h: the sandbox's bandwidth limit, over all its flows and both directions. */
#pragma once

#include "gateway/gateway.h"

/* Returns how many of that many bytes may be read now. After a 0, every flow gets a turn when there is room
 * again. */
size_t throttle_allow(Gateway *gateway, size_t size);

void throttle_charge(Gateway *gateway, size_t size);
