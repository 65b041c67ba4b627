/* recipe.h: from the body of a native build request to what space-builder takes. */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

int recipe_from_request(json_t *body, json_t **ret_recipe, json_t **ret_resources, Fault *fault);
