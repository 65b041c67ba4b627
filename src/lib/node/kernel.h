/* kernel.h: the settings of the appliance's kernel that depend on the machine. The fixed ones are in
 * image/overlay/usr/lib. */
#pragma once

#include "lib/base/json.h"

/* Turns SMT on or off, and sizes the table of tracked connections. */
int kernel_apply(const json_t *settings);
