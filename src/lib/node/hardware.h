/* hardware.h: whether this machine will do, in plain words. */
#pragma once

#include "lib/base/json.h"

/* Each with name, message, and verdict: ok, note or problem. */
json_t *hardware_check(void);
