/* status.h: the node as the API and the consoles describe it. It runs no program, so it may be asked often.
 */
#pragma once

#include "lib/base/json.h"

/* The Node of schemas.json, without its disks. */
json_t *status_describe(void);
