/* login.c: what the build guest needs in order to reach a registry. */
#include "builder/image/image.h"
#include "builder/machine.h"
#include "lib/egress/trust.h"

#define AUTH_FILE "/run/docker-client/config.json"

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
        auto_json json_t *answer = NULL;

        int r = build_guest_run(build, "ECR gave no login", json_pack("[sss]", "/bin/sh", "-c", script),
                                login, &answer);
        return r < 0 ? r
                     : buffer_append_text(out,
                                          field_text_or(json_array_get(field(answer, "authorizationData"), 0),
                                                        "authorizationToken", ""));
}

static int encode_login(const json_t *login, Buffer *out) {
        auto_buffer Buffer pair = {};

        int r = buffer_printf(&pair, "%s:%s", field_text(login, "username"),
                              field_text_or(login, "password", ""));
        return r < 0 ? r : base64_encode(buffer_data(&pair), pair.size, out);
}

/* A login goes to one registry only. */
static int log_in(Build *build, const char *image) {
        json_t *login = field(build->recipe, "login");
        auto_json json_t *of_image = image ? registry_of(image) : NULL;
        const char *registry = field_text_or(login, "registry", json_string_value(of_image));
        auto_buffer Buffer encoded = {};

        if (!field(login, "username") || !registry)
                return 0;

        int r = field(login, "region") ? ask_amazon(build, login, &encoded) : encode_login(login, &encoded);
        auto_json json_t *file =
                json_pack("{s{s{ss%}}}", "auths",
                          streq(registry, "docker.io") ? "https://index.docker.io/v1/" : registry, "auth",
                          buffer_data(&encoded), encoded.size);
        return r < 0 ? r : build_guest_write_json(build, AUTH_FILE, file);
}

static int trust_operators_cas(Build *build) {
        auto_json json_t *row = NULL;
        auto_channel Channel channel = CHANNEL_INIT;

        int r = db_row(build->caller.service->db, &row, SQL("SELECT E'\\n' || pem AS pem FROM trusted_cas"));
        if (r <= 0)
                return r;

        r = channel_open(&channel, &build->caller, &build->sandbox, "write",
                         json_pack("{ss sb}", "path", GUEST_BUNDLE, "append", true));
        if (r >= 0)
                r = channel_send_data(&channel, field_text(row, "pem"),
                                      json_string_length(field(row, "pem")));
        return r < 0 ? r : channel_finish(&channel);
}

int registry_prepare(Build *build, const char *image) {
        int r = trust_operators_cas(build);

        return r < 0 ? r : log_in(build, image);
}
