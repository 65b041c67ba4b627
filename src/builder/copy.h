/* copy.h: a "copy" step. The builder only passes the archive on; the guest unpacks it. */
#pragma once

#include "builder/build.h"

/* If the step shares its blob with others, it also gives a digest of the files that it took. */
int copy_files(Build *build, const json_t *step, Digest *ret_digest);
