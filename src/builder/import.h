/* import.h: unpacks an OCI image for the build's next capture. skopeo and umoci do the work, in a stock
 * guest. */
#pragma once

#include "builder/build.h"

/* For a "from" step with an image or an archive. Sets the manifest's env, user and workdir. */
int import_image(Build *build, const json_t *step);
