/* fuzz-recipe.c: dockerfiles, their variables, and the build requests of both APIs. */
#include "api/e2b/template/recipe.h"
#include "api/native/template/recipe.h"
#include "api/router/schema.h"
#include "fuzz.h"
#include "lib/recipe/dockerfile.h"
#include "lib/recipe/expand.h"

static void check(int result, json_t *recipe, const Fault *fault) {
        auto_json json_t *owned = recipe, *message = json_string(fault->message);

        require(result < 0 ? message != NULL
                           : field_is(json_array_get(field(owned, "steps"), 0), "type", "from"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        auto_json json_t *text = json_stringn((const char *) data, size),
                         *variables = json_pack("{ss ss}", "A", "a $A", "E", "");
        auto_json json_t *native = NULL, *e2b = NULL, *resources = NULL;
        json_t *recipe = NULL;
        Fault fault = {};

        if (!text)
                return 0;
        json_decref(expand(json_string_value(text), variables, size % 2));

        int r = dockerfile_parse(json_string_value(text), variables, "context", &recipe, &fault);
        check(r, TAKE_PTR(recipe), &fault);

        if (schema_parse("StartBuild", (const char *) data, size, &native, &fault) >= 0) {
                r = recipe_from_request(native, &recipe, &resources, &fault);
                check(r, TAKE_PTR(recipe), &fault);
        }
        if (schema_parse("E2bBuild", (const char *) data, size, &e2b, &fault) >= 0) {
                r = e2b_recipe_from_request(e2b, &recipe, &fault);
                check(r, TAKE_PTR(recipe), &fault);
        }
        return 0;
}
