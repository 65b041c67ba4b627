/* udp.h: the guest's datagrams. Those for port 53 are answered here. The others leave through a socket for
 * each pair of guest port and destination, if an address rule or an open policy allows it. */
#pragma once

#include "gateway/gateway.h"

int udp_start(Gateway *gateway);

/* Closes the mappings that the config no longer allows, and all of them if the way out has changed. */
void udp_review(Gateway *gateway, bool is_rerouted);
