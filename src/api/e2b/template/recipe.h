/* recipe.h: translates the body of an E2B build into a recipe for space-builder. */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

/* An SDK's hash covers more than an upload's bytes, and cannot be checked. This prefix keeps such hashes
 * apart from those of the native API. */
#define E2B_BLOB_PREFIX "e2b-"

int e2b_recipe_from_request(const json_t *body, json_t **ret, Fault *fault);
