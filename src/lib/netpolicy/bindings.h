/* bindings.h: the headers that a policy sets, with their secrets filled in, and what must be masked for them.
 */
#pragma once

#include "lib/netpolicy/config.h"

/* Fills in the config's bindings, transforms and needles. It must have its policy and its rules. */
int bindings_parse(Config *config, const json_t *credentials);
void bindings_done(Config *config);
