/* bindings.h: a binding is a header that a policy sets on requests. Only config.c uses this file. */
#pragma once

#include "lib/netpolicy/config.h"

/* Fills in the configuration's bindings, transforms and needles. Its policy and its rules must be set
 * already. */
int bindings_parse(Config *config, const json_t *credentials);
void bindings_done(Config *config);
