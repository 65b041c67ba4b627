/* import.c: logs in to a registry, and runs skopeo and umoci in the import's sandbox. */
#include "builder/import.h"

#include "builder/machine.h"
#include "lib/base/encoding.h"
#include "lib/base/text.h"

#define MOUNT "/mnt/image"
#define UNPACKED "/.space-unpacked"
#define LAYOUT "/var/tmp/layout:image"
#define ARCHIVE "/var/tmp/archive"
#define AUTH_FILE "/run/auth.json"
#define AS_GZIP                                                                                              \
        "--dest-compress-format=gzip" /* umoci cannot unpack zstd. Layers in gzip are left as they are. */
#define CONFIG_VALUES_MAX 16384
#define ENV_MAX 1024

/* Consumes the command. */
static int run(Build *build, const char *failure, json_t *command, json_t *env, Buffer *output) {
        int r = machine_run(build, json_pack("{so ss sO*}", "command", command, "user", "root", "env", env),
                            output);

        return r > 0 ? fail(&build->caller.fault, FAULT_INVALID, "%s: %s", failure, build->last_output) : r;
}

/* As in Docker, the first part of an image's name is a registry's host if it has a dot or a port. */
static json_t *registry_of(const char *image) {
        size_t length = strcspn(image, "/");

        return image[length] && (strcspn(image, ".:") < length || startswith(image, "localhost/"))
                       ? json_stringn(image, length)
                       : json_string("docker.io");
}

/* Amazon's registry takes no AWS keys, but gives a login for them. That login is in base64 already. */
static int ask_amazon(Build *build, json_t *login, Buffer *out) {
        static const char script[] =
                "curl --silent --show-error --fail --aws-sigv4 \"aws:amz:$region:ecr\" --user \"$username:$password\" "
                "--header X-Amz-Target:AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken "
                "--header Content-Type:application/x-amz-json-1.1 --data {} \"https://api.ecr.$region.amazonaws.com/\"";
        auto_buffer Buffer text = {};

        int r = run(build, "ECR gave no login", json_pack("[sss]", "/bin/sh", "-c", script), login, &text);
        auto_json json_t *answer =
                r < 0 ? NULL : json_load_untrusted(buffer_data(&text), text.size, CONFIG_VALUES_MAX);
        return r < 0 ? r
                     : buffer_append_text(out,
                                          field_text_or(json_array_get(field(answer, "authorizationData"), 0),
                                                        "authorizationToken", ""));
}

/* A login goes only to the registry that it names or, if it names none, to that of the first image. */
static int log_in(Build *build, const char *image) {
        json_t *login = field(build->recipe, "login");
        auto_json json_t *registry = registry_of(image), *hosts = json_object();
        auto_buffer Buffer pair = {}, encoded = {}, text = {};
        int r = 0;

        if (field(login, "username") &&
            (field(login, "registry") ? json_equal(field(login, "registry"), registry)
                                      : json_array_size(build->stages) == 0)) {
                if (field(login, "region"))
                        r = ask_amazon(build, login, &encoded);
                else
                        r = buffer_printf(&pair, "%s:%s", field_text(login, "username"),
                                          field_text_or(login, "password", "")) < 0
                                    ? -ENOMEM
                                    : base64_encode(buffer_data(&pair), pair.size, &encoded);
                json_object_set_new(hosts, json_string_value(registry),
                                    json_pack("{ss%}", "auth", buffer_data(&encoded), encoded.size));
        }

        auto_json json_t *file = json_pack("{sO}", "auths", hosts);
        if (r >= 0)
                r = buffer_append_json(&text, file);
        return r < 0 ? r : machine_write(build, AUTH_FILE, NULL, &text);
}

/* Docker takes "name:tag@digest" and goes by the digest. skopeo refuses to be given both. */
static json_t *source_of(const char *image) {
        const char *digest = strchrnul(image, '@'), *slash = memrchr(image, '/', (size_t) (digest - image));
        const char *last = slash ?: image, *end = digest[0] ? last + strcspn(last, ":@") : digest;

        return json_sprintf("docker://%.*s%s", (int) (end - image), image, digest);
}

static int pull(Build *build, const char *image) {
        bool is_plain = field_bool(field(build->recipe, "login"), "plain_http");

        int r = log_in(build, image);
        return r < 0 ? r
                     : run(build, FORMAT("cannot pull %.200s", image),
                           json_pack("[ssssssos]", "skopeo", "--insecure-policy", "copy", AS_GZIP,
                                     "--authfile=" AUTH_FILE,
                                     is_plain ? "--src-tls-verify=false" : "--retry-times=2",
                                     source_of(image), "oci:" LAYOUT),
                           NULL, NULL);
}

static int load_archive(Build *build, const char *blob) {
        static const char script[] =
                "kind=oci; ! tar --list --file " ARCHIVE " manifest.json >/dev/null 2>&1 || kind=docker; "
                "skopeo --insecure-policy copy " AS_GZIP " $kind-archive:" ARCHIVE " oci:" LAYOUT
                " && rm " ARCHIVE;

        int r = machine_write(build, ARCHIVE, blob, NULL);
        return r < 0 ? r
                     : run(build, "the upload is no OCI or Docker archive",
                           json_pack("[sss]", "/bin/sh", "-c", script), NULL, NULL);
}

static int take_configuration(Build *build) {
        auto_buffer Buffer text = {};
        auto_json json_t *env = json_object();

        int r = run(build, "cannot read the image's configuration",
                    json_pack("[ssss]", "skopeo", "inspect", "--config", "oci:" LAYOUT), NULL, &text);
        if (r < 0)
                return r;

        auto_json json_t *image = json_load_untrusted(buffer_data(&text), text.size, CONFIG_VALUES_MAX);
        const json_t *config = field(image, "config");
        const char *user = field_text_or(config, "User", ""),
                   *workdir = field_text_or(config, "WorkingDir", "");

        if (!field_is(image, "architecture", "amd64") || !field_is(image, "os", "linux"))
                return fail(&build->caller.fault, FAULT_INVALID,
                            "the image is for %.20s/%.20s, and this node runs linux/amd64",
                            field_text_or(image, "os", "?"), field_text_or(image, "architecture", "?"));

        for_each_text(pair, field(config, "Env"))
                if (strchr(pair, '=') && pair[0] != '=' && json_object_size(env) < ENV_MAX)
                        json_object_setn_new(env, pair, strcspn(pair, "="),
                                             json_string(strchr(pair, '=') + 1));
        return json_object_update_new(
                       build->manifest,
                       json_pack("{sO ss ss*}", "env", env, "user",
                                 user[0] ? user : field_text_or(build->recipe, "default_user", "root"),
                                 "workdir", workdir[0] ? workdir : NULL)) < 0
                       ? -ENOMEM
                       : 0;
}

int import_image(Build *build, const json_t *step) {
        int r = machine_create_for_import(build, MOUNT);

        if (r >= 0)
                r = field(step, "archive") ? load_archive(build, field_text(step, "archive"))
                                           : pull(build, field_text_or(step, "image", ""));
        if (r >= 0)
                r = take_configuration(build);
        if (r >= 0)
                r = run(build, "cannot unpack the image",
                        json_pack("[ssssss]", "umoci", "raw", "unpack", "--image", LAYOUT, MOUNT UNPACKED),
                        NULL, NULL);
        return r < 0 ? r
                     : machine_ask(build, "adopt", json_pack("{si ss}", "volume", 0, "unpacked", UNPACKED));
}
