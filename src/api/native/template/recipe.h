/* recipe.h: translates the body of a native build request into a recipe for space-builder, and its resources.
 */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

int recipe_from_request(json_t *body, json_t **ret_recipe, json_t **ret_resources, Fault *fault);
