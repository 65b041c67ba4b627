/* recipe.c: translates the steps of an E2B build, and its start and ready commands. */
#include "api/e2b/template/recipe.h"

#include "lib/base/text.h"
#include "lib/service/template/releases.h"

/* The SDKs' ready checks call ss and pgrep, which E2B installs into every image. Nothing is installed here,
 * so these shell functions stand in for them where they are missing. */
static const char stand_ins[] =
        "command -v ss >/dev/null || ss() { cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | "
        "while read -r _ address _ state _; do "
        "[ \"$state\" != 0A ] || case \"$* \" in *\":$((0x${address##*:})) \"*) "
        "echo \"LISTEN *:$((0x${address##*:})) \";; *:*) ;; "
        "*) echo \"LISTEN *:$((0x${address##*:})) \";; esac; done; }\n"
        "command -v pgrep >/dev/null || pgrep() { grep -ls -- \"$1\" /proc/[0-9]*/comm; }\n";

static const char *argument(const json_t *step, size_t index) {
        const char *text = json_string_value(json_array_get(field(step, "args"), index));

        return text && text[0] ? text : NULL;
}

/* The upload holds only what the source matched, so a glob stands for the directory that it begins in. */
static json_t *source_of(const char *source) {
        size_t length = strcspn(source, "*?[{");

        while (source[length] && length > 0 && source[length] != '/')
                length--;
        return length > 0 ? json_stringn(source, length) : json_string(".");
}

static json_t *copy_step(const json_t *step) {
        const char *mode = argument(step, 3);

        if (!argument(step, 1) || !field(step, "filesHash") ||
            (mode && !text_is_made_of(mode, "01234567", 1, 5)))
                return NULL;
        return json_pack("{ss s[o] ss ss+ ss* sb so*}", "type", "copy", "sources",
                         source_of(argument(step, 0)), "destination", argument(step, 1), "blob",
                         E2B_BLOB_PREFIX, field_text(step, "filesHash"), "owner", argument(step, 2),
                         "owned_by_user", true, "mode",
                         mode ? json_integer(strtol(mode, NULL, 8) & 07777) : NULL);
}

static json_t *env_step(const json_t *step) {
        const json_t *arguments = field(step, "args");
        auto_json json_t *variables = json_object();

        for (size_t i = 0; i < json_array_size(arguments); i += 2)
                if (!argument(step, i) || strchr(argument(step, i), '=') ||
                    json_object_set(variables, argument(step, i), json_array_get(arguments, i + 1)) < 0)
                        return NULL;
        return json_pack("{ss sO}", "type", field_is(step, "type", "ARG") ? "arg" : "env", "variables",
                         variables);
}

/* Returns NULL if the step's arguments are wrong. */
static json_t *translate_step(const json_t *step) {
        const char *first = argument(step, 0);

        if (!first)
                return NULL;
        if (field_is(step, "type", "RUN"))
                return json_pack("{ss s[ssss] ss*}", "type", "run", "command", "/bin/bash", "-l", "-c", first,
                                 "user", argument(step, 1));
        if (field_is(step, "type", "WORKDIR"))
                return json_pack("{ss ss}", "type", "workdir", "path", first);
        if (field_is(step, "type", "USER"))
                return json_pack("{ss ss sb}", "type", "user", "user", first, "adds_account",
                                 !STR_IN_SET(first, "root", "user"));
        return field_is(step, "type", "COPY") ? copy_step(step) : env_step(step);
}

static json_t *login_of(const json_t *registry) {
        if (field_is(registry, "type", "gcp"))
                return json_pack("{ss sO}", "username", "_json_key", "password",
                                 field(registry, "serviceAccountJson"));
        if (field_is(registry, "type", "aws"))
                return json_pack("{sO sO sO}", "username", field(registry, "awsAccessKeyId"), "password",
                                 field(registry, "awsSecretAccessKey"), "region",
                                 field(registry, "awsRegion"));
        return json_pack("{sO sO}", "username", field(registry, "username"), "password",
                         field(registry, "password"));
}

static json_t *apps_of(const json_t *body) {
        const char *ready = field_text(body, "readyCmd");

        if (!field(body, "startCmd") && !ready)
                return json_array();
        return json_pack("[{sO* so*}]", "command", field(body, "startCmd"), "ready",
                         ready ? json_sprintf("%s%s", stand_ins, ready) : NULL);
}

static bool names_systemd(const char *text) {
        return text && (strstr(text, "systemctl") || strstr(text, "journalctl"));
}

/* E2B runs systemd during a build, so a step may talk to it. */
static bool uses_systemd(const json_t *body) {
        for_each_item(step, field(body, "steps"))
                if (field_is(step, "type", "RUN") && names_systemd(argument(step, 0)))
                        return true;
        return names_systemd(field_text(body, "startCmd")) || names_systemd(field_text(body, "readyCmd"));
}

int e2b_recipe_from_request(const json_t *body, json_t **ret, Fault *fault) {
        const char *template = field_text(body, "fromTemplate"), *image = field_text(body, "fromImage");
        auto_json json_t *login =
                field(body, "fromImageRegistry") ? login_of(field(body, "fromImageRegistry")) : NULL;

        if (!template == !image || (field(body, "fromImageRegistry") && !login))
                return fail(fault, FAULT_INVALID,
                            "a build needs one of fromImage and fromTemplate, "
                            "and a registry's login all its fields");

        /* The SDKs send whatever a Dockerfile's FROM says as an image. */
        if (startswith(image, TEMPLATE_SCHEME))
                template = startswith(TAKE_PTR(image), TEMPLATE_SCHEME);

        auto_json json_t *steps = json_pack("[{ss ss ss+}]", "type", "from", image ? "image" : "template",
                                            image                   ? image
                                            : strchr(template, '/') ? strchr(template, '/') + 1
                                                                    : template,
                                            "label", "FROM ", image ? image : template);
        for_each_item(step, field(body, "steps")) {
                char *label = FORMAT("%s %.400s", field_text(step, "type"), JOIN(field(step, "args"), " "));

                text_make_printable(label);
                if (json_array_append_new(steps, json_merge(translate_step(step),
                                                            json_pack("{ss sb}", "label", label, "force",
                                                                      field_bool(step, "force")))) < 0)
                        return fail(fault, FAULT_INVALID, "step %zu, %s, has the wrong arguments",
                                    json_array_size(steps), field_text(step, "type"));
        }

        *ret = json_pack("{sO so sb ss sO* sb}", "steps", steps, "apps", apps_of(body), "force",
                         field_bool(body, "force"), "default_user", "user", "login", login, "systemd",
                         uses_systemd(body));
        return *ret ? 0 : -ENOMEM;
}
