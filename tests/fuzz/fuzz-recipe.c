/* fuzz-recipe.c: the outlines of Dockerfiles, the engine's log, variables, and the build requests of both
 * APIs. */
#include "api/e2b/template/recipe.h"
#include "api/native/template/recipe.h"
#include "api/router/schema.h"
#include "builder/expand.h"
#include "builder/image/outline.h"
#include "builder/image/progress.h"
#include "fuzz.h"

static void check(int result, json_t *recipe, const Fault *fault) {
        auto_json json_t *owned = recipe, *message = json_string(fault->message);

        require(result < 0 ? message != NULL
                           : STR_IN_SET(field_text(json_array_get(field(owned, "steps"), 0), "type"), "from",
                                        "dockerfile"));
}

static size_t count_lines(const char *text) {
        size_t count = 0;

        for (; *text; text++)
                count += *text == '\n' || (*text == '\r' && text[1] != '\n');
        return count;
}

/* The engine's line numbers must be the user's. */
static void check_outline(const char *text, const json_t *arguments) {
        auto_cleanup(outline_done) Outline outline = {};

        require(outline_read(text, arguments, NULL, &outline) >= 0);
        require(count_lines(buffer_data(&outline.text)) == count_lines(text));
}

static void check_progress(const char *text) {
        auto_free char *copy = strdup(text);
        Progress progress = {};
        Fault fault = {};

        for (char *rest = copy, *line; (line = strsep(&rest, "\n"));)
                progress_note(&progress, line);
        require(progress_failed_step(&progress)[0]);
        require(progress_explain(&progress, &fault) < 0);
        check(FAULTED, NULL, &fault);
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
        check_outline(json_string_value(text), variables);
        check_progress(json_string_value(text));

        if (schema_parse("StartBuild", (const char *) data, size, &native, &fault) >= 0) {
                int r = recipe_from_request(native, &recipe, &resources, &fault);
                check(r, TAKE_PTR(recipe), &fault);
        }
        if (schema_parse("E2bBuild", (const char *) data, size, &e2b, &fault) >= 0) {
                int r = e2b_recipe_from_request(e2b, &recipe, &fault);
                check(r, TAKE_PTR(recipe), &fault);
        }
        return 0;
}
