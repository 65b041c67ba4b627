/* control.h: the gateway's connection to space-egress, which it makes anew whenever that has restarted.
 * Meanwhile it goes on with the config that it has. */
#pragma once

#include "gateway/gateway.h"

/* Nothing is taken from the guest until the first config has come. */
int control_start(Gateway *gateway);

/* Cuts every flow, hands over the last records, and ends the loop. */
void control_end(Gateway *gateway);
