/* recipe.c: a native build request has a Dockerfile, the name of a stock one, or a recipe in SPACE's form.
 * The first two become one step for the engine, and this file translates the third. */
#include "api/native/template/recipe.h"

#include "api/router/schema.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/service/network/network_policy.h"

#define STOCK_RECIPES "/usr/lib/space/recipes"

/* A choice comes as {"kind": {...}} or as {"type": "kind", ...}. This gives the first form, checked, and the
 * kind. */
static int take_choice(const json_t *given, const char *schema, const char *place, json_t **ret,
                       const char **ret_kind, Fault *fault) {
        auto_json json_t *fields = json_deep_copy(given);
        size_t kinds = 0;

        json_object_del(fields, "type");
        *ret = field_text(given, "type")
                       ? json_pack("{sO sO* sO*}", field_text(given, "type"), fields, "display_name",
                                   field(given, "display_name"), "env_refs", field(given, "env_refs"))
                       : TAKE_PTR(fields);

        int r = *ret ? schema_check(schema, *ret, place, fault) : -ENOMEM;
        for (void *next = json_object_iter(*ret); r >= 0 && next; next = json_object_iter_next(*ret, next))
                if (!STR_IN_SET(json_object_iter_key(next), "display_name", "env_refs")) {
                        *ret_kind = json_object_iter_key(next);
                        kinds++;
                }
        return r >= 0 && kinds != 1
                       ? fail_field(fault, FAULT_SHAPE, "recipe", "%s must be of exactly one kind", place)
                       : r;
}

static json_t *origin_step(const char *kind, const json_t *fields) {
        const char *image = field_text_or(fields, "image", field_text(fields, "source"));

        if (streq(kind, "from_template"))
                return json_pack("{ss sO ss+}", "type", "from", "template", field(fields, "base"), "label",
                                 "FROM template://", field_text(fields, "base"));
        if (image)
                return json_pack("{ss ss ss+}", "type", "from", "image", image, "label", "FROM ", image);
        return json_pack("{ss sO ss}", "type", "from", "archive", field(fields, "blob_sha256"), "label",
                         "FROM an uploaded archive");
}

/* The words become the script's arguments, so none of them needs quoting. */
static json_t *script_step(const char *script, const json_t *words, const json_t *more_words,
                           const char *label) {
        json_t *command = json_pack("[ssss]", "/bin/sh", "-c", script, "sh");

        json_array_extend(command, (json_t *) words);
        json_array_extend(command, (json_t *) more_words);
        return json_pack("{ss so ss so}", "type", "run", "command", command, "user", "root", "label",
                         json_sprintf("%s %s", label, JOIN(words, " ")));
}

static json_t *install_step(const json_t *fields) {
        const char *manager = field_text(fields, "manager");
        const char *script = streq(manager, "apt")   ? "apt-get update && DEBIAN_FRONTEND=noninteractive "
                                                       "apt-get install -y --no-install-recommends \"$@\""
                             : streq(manager, "pip") ? "python3 -m pip install --no-cache-dir \"$@\""
                             : streq(manager, "npm") ? "npm install \"$@\""
                                                     : "npm install --global \"$@\"";

        return script_step(script, field(fields, "packages"), field(fields, "extra_args"), manager);
}

static json_t *copy_step(const json_t *fields) {
        json_t *step =
                json_pack("{sO sO* ss+}", "destination", field(fields, "dest"), "blob",
                          field(fields, "blob_sha256"), "label", "COPY to ", field_text(fields, "dest"));

        if (field_bool(fields, "unpack"))
                return json_merge(step, json_pack("{ss s[s]}", "type", "copy", "sources",
                                                  field_text_or(fields, "source_path", ".")));
        return json_merge(
                step, json_pack("{ss sO*}", "type", "write", "base64", field(fields, "inline_bytes_base64")));
}

static json_t *apps_of(const json_t *runtime) {
        json_t *apps = json_array();

        for_each_item(app, field(runtime, "apps"))
                /* clang-format off */
json_array_append_new(apps, json_pack("{sO sO* sO* sO* sO* sO* sb}",
        "command", field(app, "command"),
        "user", field(app, "user"),
        "cwd", field(app, "working_directory"),
        "env", field(app, "env"),
        "ready", field(field(app, "readiness"), "command"),
        "timeout_seconds", field(app, "startup_timeout_secs"),
        "is_optional", field_is(app, "startup_policy", "best-effort")));
        /* clang-format on */
        return apps;
}

static json_t *make_step(const char *kind, const json_t *fields) {
        if (streq(kind, "package_install"))
                return install_step(fields);
        if (streq(kind, "copy"))
                return copy_step(fields);
        if (streq(kind, "env"))
                return json_pack("{ss sO sb ss}", "type", "env", "variables", field(fields, "vars"),
                                 "keeps_unknown", true, "label", "ENV");
        if (streq(kind, "workdir"))
                return json_pack("{ss sO ss+}", "type", "workdir", "path", field(fields, "path"), "label",
                                 "WORKDIR ", field_text(fields, "path"));
        if (streq(kind, "user"))
                return json_pack("{ss sO ss+}", "type", "user", "user", field(fields, "name"), "label",
                                 "USER ", field_text(fields, "name"));
        if (streq(kind, "playwright_install"))
                return script_step("python3 -m pip install --no-cache-dir playwright && "
                                   "python3 -m playwright install --with-deps \"$@\"",
                                   field(fields, "browsers"), NULL, "playwright");
        return json_pack("{ss s[ssO] ss ss+}", "type", "run", "command", "/bin/bash", "-c",
                         field(fields, "command"), "user", field_text_or(fields, "user", "root"), "label",
                         "RUN ", field_text(fields, "command"));
}

static int add_step(const json_t *given, size_t index, bool is_last, json_t *recipe, Fault *fault) {
        const char *place = FORMAT("recipe.steps[%zu]", index), *kind = NULL;
        auto_json json_t *choice = NULL;

        int r = take_choice(given, "RecipeStep", place, &choice, &kind, fault);
        if (r < 0)
                return r;

        const json_t *fields = field(choice, kind);
        if (streq(kind, "set_runtime") && !is_last)
                return fail_field(fault, FAULT_INVALID, "recipe", "%s: set_runtime must be the last step",
                                  place);
        if (STR_IN_SET(kind, "set_runtime", "clear_runtime"))
                return json_object_update_new(
                        recipe, json_pack("{so sb}", "apps", apps_of(fields), "clears_apps", true));
        if (streq(kind, "copy") && (!field(fields, "blob_sha256") == !field(fields, "inline_bytes_base64") ||
                                    (field_bool(fields, "unpack") && !field(fields, "blob_sha256"))))
                return fail_field(
                        fault, FAULT_INVALID, "recipe",
                        "%s: copy takes inline_bytes_base64 or blob_sha256, and unpack needs the second",
                        place);

        /* By default Playwright installs its browsers in root's home, where other users cannot run them. */
        if (streq(kind, "playwright_install"))
                json_array_append_new(field(recipe, "steps"),
                                      json_pack("{ss s{ss} ss}", "type", "env", "variables",
                                                "PLAYWRIGHT_BROWSERS_PATH", "/opt/playwright", "label",
                                                "ENV PLAYWRIGHT_BROWSERS_PATH"));

        json_t *step = make_step(kind, fields);
        json_object_set(step, "label", field(choice, "display_name"));
        return json_array_append_new(field(recipe, "steps"), step) < 0 ? -ENOMEM : 0;
}

static int translate(const json_t *given, json_t **ret, Fault *fault) {
        const json_t *steps = field(given, "steps");
        auto_json json_t *origin = NULL;
        const char *kind = NULL;

        int r = take_choice(field(given, "origin"), "RecipeOrigin", "recipe.origin", &origin, &kind, fault);
        if (r < 0)
                return r;

        *ret = json_pack("{s[o]}", "steps", origin_step(kind, field(origin, kind)));
        r = *ret ? 0 : -ENOMEM;
        for (size_t i = 0; r >= 0 && i < json_array_size(steps); i++)
                r = add_step(json_array_get(steps, i), i, i + 1 == json_array_size(steps), *ret, fault);
        return r;
}

static int wrap_dockerfile(const json_t *body, json_t **ret) {
        auto_buffer Buffer stock = {}, secrets = {};

        int r = field(body, "stock")
                        ? file_load(FORMAT(STOCK_RECIPES "/%s.Dockerfile", field_text(body, "stock")), MIB,
                                    &stock)
                        : 0;

        /* As one text, the secrets are sealed in one go. */
        if (r >= 0 && field(body, "build_secrets"))
                r = buffer_append_json(&secrets, field(body, "build_secrets"));
        if (r < 0)
                return r;

        *ret = json_pack("{s[{ss ss sO* sO* sO*}] so*}", "steps", "type", "dockerfile", "dockerfile",
                         field_text_or(body, "dockerfile", buffer_data(&stock)), "blob",
                         field(body, "context_sha256"), "arguments", field(body, "build_args"), "target",
                         field(body, "target"), "secrets",
                         secrets.size > 0 ? json_stringn(buffer_data(&secrets), secrets.size) : NULL);
        return *ret ? 0 : -ENOMEM;
}

static json_t *in_mib(const json_t *config, const char *name, int64_t least) {
        return field(config, name)
                       ? json_integer(
                                 MAX((field_int(config, name) + (int64_t) MIB - 1) / (int64_t) MIB, least))
                       : NULL;
}

int recipe_from_request(json_t *body, json_t **ret_recipe, json_t **ret_resources, Fault *fault) {
        const json_t *config = field(field(body, "recipe"), "build_config");
        auto_json json_t *recipe = NULL;

        if (!!field(body, "recipe") + !!field(body, "dockerfile") + !!field(body, "stock") != 1)
                return fail_field(fault, FAULT_SHAPE, "recipe",
                                  "give exactly one of recipe, dockerfile and stock");

        if (field(body, "recipe") && (field(body, "target") || field(body, "build_secrets")))
                return fail_field(fault, FAULT_INVALID, "recipe",
                                  "target and build_secrets are for a Dockerfile");

        int r = field(body, "recipe") ? translate(field(body, "recipe"), &recipe, fault)
                                      : wrap_dockerfile(body, &recipe);
        if (r >= 0 && field(body, "network_policy"))
                r = network_policy_normalize(field(body, "network_policy"), fault);
        if (r < 0)
                return r;

        if (field(body, "start_command") || field(body, "ready_command"))
                json_object_set_new(
                        recipe, "apps",
                        json_pack("[{sO* sO*}]", "command",
                                  field(body, "start_command")
                                          ? field(body, "start_command")
                                          : field(json_array_get(field(recipe, "apps"), 0), "command"),
                                  "ready", field(body, "ready_command")));

        *ret_recipe =
                json_merge(TAKE_PTR(recipe), json_pick(body, "force", "login", "network_policy", "systemd"));
        *ret_resources =
                json_pack("{sO* so* so*}", "vcpu", field(config, "vcpu"), "memory_mib",
                          in_mib(config, "memory_bytes", 128), "disk_mib", in_mib(config, "disk_bytes", 1));
        json_object_update(*ret_resources, field(body, "resources"));
        return *ret_recipe && *ret_resources ? 0 : -ENOMEM;
}
