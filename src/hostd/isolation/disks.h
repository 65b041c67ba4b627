/* disks.h: the disks under the pool, as the cgroups' io controller names them. */
#pragma once

#include "lib/base/json.h"

/* Returns the "major:minor" of each, or NULL if they cannot be listed. A partition stands for its whole disk,
 * and an encrypted volume for itself. */
json_t *disks_of_pool(void);
