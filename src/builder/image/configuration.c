/* configuration.c: between an image's configuration and a template's manifest. */
#include "builder/image/image.h"

#define ENV_MAX 1024

int configuration_take(Build *build, const json_t *image) {
        const json_t *config = field(image, "config");
        const char *user = field_text_or(config, "User", ""),
                   *workdir = field_text_or(config, "WorkingDir", "");
        auto_json json_t *env = json_object();

        if (!field_is(image, "architecture", "amd64") || !field_is(image, "os", "linux"))
                return fail(&build->caller.fault, FAULT_INVALID,
                            "the image is for %.20s/%.20s, and this node runs linux/amd64",
                            field_text_or(image, "os", "?"), field_text_or(image, "architecture", "?"));

        for_each_text(pair, field(config, "Env"))
                if (strchr(pair, '=') && pair[0] != '=')
                        json_object_setn_new(env, pair, strcspn(pair, "="),
                                             json_string(strchr(pair, '=') + 1));
        if (json_object_size(env) > ENV_MAX)
                return fail(&build->caller.fault, FAULT_INVALID, "the image has over %d variables", ENV_MAX);

        return json_object_update_new(
                       build->manifest,
                       json_pack("{sO ss ss*}", "env", env, "user",
                                 user[0] ? user : field_text_or(build->recipe, "default_user", "root"),
                                 "workdir", workdir[0] ? workdir : NULL)) < 0
                       ? -ENOMEM
                       : 0;
}

json_t *configuration_of_template(const json_t *manifest) {
        json_t *env = json_array(), *value;
        const char *name;

        json_object_foreach(field(manifest, "env"), name, value)
                json_array_append_new(env, json_sprintf("%s=%s", name, json_string_value(value) ?: ""));
        return json_pack("{so sO* sO*}", "Env", env, "User", field(manifest, "user"), "WorkingDir",
                         field(manifest, "workdir"));
}
