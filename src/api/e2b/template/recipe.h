/* recipe.h: from the body of an E2B build to what space-builder takes. */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

/* The SDKs' hashes are of more than an upload's bytes, and so are kept apart from the native API's. */
#define E2B_BLOB_PREFIX "e2b-"

int e2b_recipe_from_request(const json_t *body, json_t **ret, Fault *fault);
