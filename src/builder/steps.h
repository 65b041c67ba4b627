/* steps.h: one step of a recipe, from the cache if it is there. */
#pragma once

#include "builder/build.h"

int step_take(Build *build, const json_t *step);
