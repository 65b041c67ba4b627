/* build.c: the command that builds a template. */
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "spacectl/cli/input.h"
#include "spacectl/cli/interrupt.h"
#include "spacectl/cli/output.h"
#include "spacectl/cli/progress.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"
#include "spacectl/network/policy.h"
#include "spacectl/template/context.h"
#include "spacectl/template/template.h"

#define DOCKERFILE_MAX MIB
#define BUILD_SECRET_MAX (64 * KIB)

/* Sets the key to the blob's hash. */
static int upload_blob(Api *api, int fd, json_t *object, const char *key) {
        auto_json json_t *blob = NULL;

        int r = api_send(api, (Request) { .method = "PUT", .path = "/v1/blobs" }, fd, progress_show, &blob);
        if (r >= 0 && json_object_set(object, key, field(blob, "blob_sha256")) < 0)
                return report(-EBADMSG, "the server's answer has no blob_sha256");
        return r;
}

static int add_dockerfile(Api *api, const Options *options, json_t *body) {
        const char *directory = options->argument_count > 1 ? options->arguments[1] : NULL,
                   *given = options->value[OPTION_FILE];
        auto_free char *usual = NULL;
        auto_buffer Buffer text = {};

        if (!given && asprintf(&usual, "%s/Dockerfile", directory) < 0)
                return report_oom();

        const char *path = given ? given : usual;
        int r = input_text(path, DOCKERFILE_MAX, &text);
        if (r < 0)
                return r;
        if (json_object_set_new(body, "dockerfile", json_stringn(buffer_data(&text), text.size)) < 0)
                return report_oom();
        if (!directory)
                return 0;

        auto_file FILE *packed = tmpfile();
        if (!packed)
                return report(-EIO, "cannot make a temporary file: %s", strerror(errno));
        r = context_pack(directory, path, fileno(packed));
        (void) lseek(fileno(packed), 0, SEEK_SET);
        return r < 0 ? r : upload_blob(api, fileno(packed), body, "context_sha256");
}

static int add_origin(json_t *body, const char *kind, json_t *fields) {
        return json_object_set_new(body, "recipe", json_pack("{s{sO}}", "origin", kind, fields)) < 0
                       ? report_oom()
                       : 0;
}

static int add_archive(Api *api, const char *path, json_t *body) {
        auto_json json_t *fields = json_object();
        auto_fd int fd = streq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);

        int r = fd < 0 ? report(-EIO, "cannot read %s: %s", path, strerror(errno))
                       : upload_blob(api, fd, fields, "blob_sha256");
        return r < 0 ? r : add_origin(body, "from_archive", fields);
}

static int add_source(Api *api, const Options *options, json_t *body) {
        const char *const *value = options->value;
        auto_json json_t *image = json_pack("{ss*}", "image", value[OPTION_IMAGE]), *recipe = NULL;

        if (value[OPTION_STOCK])
                return json_object_set_new(body, "stock", json_string(value[OPTION_STOCK])) < 0 ? report_oom()
                                                                                                : 0;
        if (value[OPTION_IMAGE])
                return add_origin(body, "from_image", image);
        if (value[OPTION_ARCHIVE])
                return add_archive(api, value[OPTION_ARCHIVE], body);
        if (!value[OPTION_RECIPE])
                return add_dockerfile(api, options, body);

        int r = input_json(value[OPTION_RECIPE], &recipe);
        return r >= 0 && json_object_set(body, "recipe", recipe) < 0 ? report_oom() : r;
}

static int add_login(const Options *options, json_t *body) {
        const char *const *value = options->value;
        auto_json json_t *login = json_pack("{ss* ss* so*}", "username", value[OPTION_LOGIN], "registry",
                                            value[OPTION_REGISTRY], "plain_http",
                                            value[OPTION_PLAIN_HTTP] ? json_true() : NULL);

        int r = value[OPTION_LOGIN] ? input_secret(login, "password") : 0;
        return r >= 0 && json_object_size(login) > 0 && json_object_set(body, "login", login) < 0
                       ? report_oom()
                       : r;
}

/* As in Docker: id=ID with src=FILE or env=VARIABLE, or alone for the variable of that name. */
static int add_secret(const char *given, json_t *secrets) {
        char *const keys[] = { "id", "src", "source", "env", "type", NULL };
        char *values[ELEMENTSOF(keys)] = {}, *value;
        auto_free char *copy = strdup(given);
        auto_buffer Buffer text = {};

        for (char *rest = copy; rest && *rest;) {
                int key = getsubopt(&rest, keys, &value);
                if (key < 0 || !value)
                        return report(-EINVAL, "--secret takes id=ID with src=FILE or env=VARIABLE");
                values[key] = value;
        }

        const char *id = values[0], *file = values[1] ?: values[2], *variable = values[3] ?: id;
        if (!id)
                return report(-EINVAL, "--secret needs id=ID");
        if (!file && !getenv(variable))
                return report(-EINVAL, "the secret %s needs the variable %s, which is not set", id, variable);

        int r = file ? input_text(file, BUILD_SECRET_MAX, &text) : 0;
        return r < 0 || json_object_set_new(secrets, id,
                                            json_string(file ? buffer_data(&text) : getenv(variable))) >= 0
                       ? r
                       : report(-EINVAL, "the secret %s must be UTF-8", id);
}

static int add_secrets(const Options *options, json_t *body) {
        int r = 0;

        if (options->value[OPTION_BUILD_SECRET])
                json_object_set_new(body, "build_secrets", json_object());
        for_each_text(secret, options->lists[OPTION_BUILD_SECRET])
                r = r < 0 ? r : add_secret(secret, field(body, "build_secrets"));
        return r;
}

static int check_sources(const Options *options) {
        const char *const *value = options->value;
        int sources = (options->argument_count > 1 || value[OPTION_FILE]) + !!value[OPTION_IMAGE] +
                      !!value[OPTION_ARCHIVE] + !!value[OPTION_RECIPE] + !!value[OPTION_STOCK];

        if (sources != 1 || options->argument_count > 2)
                return report(
                        -EINVAL,
                        "give one of a directory with a Dockerfile, --image, --archive, --recipe and --stock");
        return 0;
}

static int start_build(Api *api, const Options *options, const TemplatePath *template, json_t **ret) {
        const char *const *value = options->value;
        auto_json json_t *policy = NULL;

        int r = policy_from_options(options, &policy);
        if (r < 0)
                return r;

        auto_json json_t *body = json_pack(
                "{ss* so* sO* sO* sO* ss* ss* sb so}", "target", value[OPTION_TARGET], "systemd",
                value[OPTION_SYSTEMD] ? json_true() : NULL, "network_policy", policy, "publish_tags",
                options->lists[OPTION_TAG], "build_args", options->lists[OPTION_BUILD_ARG], "start_command",
                value[OPTION_START], "ready_command", value[OPTION_READY], "force",
                value[OPTION_NO_CACHE] != NULL, "resources", options_resources(options));
        r = body ? add_login(options, body) : report_oom();
        if (r >= 0)
                r = add_secrets(options, body);
        if (r >= 0)
                r = add_source(api, options, body);
        if (r >= 0)
                r = interrupt_catch();
        return r < 0 ? r : api_change_once(api, "POST", FORMAT("%s/builds", template->text), body, ret);
}

int command_template_build(Api *api, const Options *options) {
        bool waits = !options->value[OPTION_NO_WAIT];
        auto_json json_t *begun = NULL, *ended = NULL;
        TemplatePath template;
        Id build;

        int r = check_sources(options);
        if (r >= 0)
                r = template_path(options, &template);
        if (r >= 0)
                r = start_build(api, options, &template, &begun);
        if (r >= 0)
                r = id_from_field(begun, "job_id", &build);
        if (r >= 0 && waits)
                r = build_follow(api, &template, &build, stderr, false, &ended);
        if (r == -EINTR) {
                notice("canceling the build");
                (void) api_change_once(api, "DELETE", FORMAT("%s/builds/%s", template.text, build.text), NULL,
                                       NULL);
                return interrupt_status();
        }

        if (r >= 0 && options->value[OPTION_JSON])
                print_json(waits ? ended : begun);
        else if (r >= 0)
                print_line(build.text);
        return r;
}
