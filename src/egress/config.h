/* config.h: puts together what a gateway is told. */
#pragma once

#include "egress/egress.h"

/* With the secrets that the sandbox's policy names, opened. A machine that is no sandbox may do nothing. */
int config_load(const Egress *egress, const char *sandbox, json_t **ret);
