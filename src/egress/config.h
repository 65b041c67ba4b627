/* config.h: puts together what a gateway is told. */
#pragma once

#include "egress/egress.h"

/* The config has the secrets that the sandbox's policy names, opened. A machine that is no sandbox, such as a
 * spare, gets one that allows nothing. */
int config_load(const Egress *egress, const char *sandbox, json_t **ret);
