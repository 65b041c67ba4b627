/* control.h: the gateway's control connection to space-egress. lib/egress/gateway.h lists the messages. */
#pragma once

#include "gateway/gateway.h"

/* Starts the task that keeps the connection. The guest's packets wait until the first configuration has
 * come. */
int control_start(Gateway *gateway);

/* Cuts every flow, hands over the last records, and ends the loop. */
void control_end(Gateway *gateway);
