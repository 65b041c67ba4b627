/* volume.h: a sandbox's volumes from the command line. */
#pragma once

#include "spacectl/cli/options.h"

/* Gives NULL if there is no --volume. */
int mounts_from_options(const Options *options, json_t **ret);
