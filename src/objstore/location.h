/* location.h: where a store is, from the forms in which people write that. */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

/* Gives a store's settings a "region" if they have none, and turns an s3:// "url" into AWS's endpoint. The
 * region is the one that the URL names, or else node_region, which may be NULL, or else us-east-1. */
int location_complete(json_t *store, const char *node_region, Fault *fault);
