/* udp.h: the guest's UDP traffic. */
#pragma once

#include "gateway/gateway.h"

int udp_start(Gateway *gateway);

/* Closes the mappings that the config no longer allows, and all of them if the way out has changed. */
void udp_review(Gateway *gateway, bool is_rerouted);
