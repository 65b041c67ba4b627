/* import.c: takes an image from a registry or from an upload, with skopeo. */
#include "builder/image/image.h"
#include "builder/machine.h"

#define ARCHIVE "/var/tmp/archive"

/* Docker takes "name:tag@digest" and goes by the digest. skopeo refuses to be given both. */
static json_t *source_of(const char *image, const char *digest) {
        const char *end = strchrnul(image, '@'), *slash = memrchr(image, '/', (size_t) (end - image));
        const char *last = slash ?: image;

        digest = digest ?: startswith(end, "@");
        return digest ? json_sprintf("docker://%.*s@%s", (int) (last + strcspn(last, ":@") - image), image,
                                     digest)
                      : json_sprintf("docker://%s", image);
}

/* One layer may be in an image twice. */
static void append_unneeded(json_t *command, const json_t *digests, size_t cached) {
        auto_json json_t *needed = json_array();

        for (size_t i = cached; i < json_array_size(digests); i++)
                json_array_append(needed, json_array_get(digests, i));
        for_each_text(digest, digests)
                if (!array_has_text(needed, digest) &&
                    text_is_made_of(startswith(digest, "sha256:"), LOWER_HEX, 64, 64))
                        json_array_append_new(command, json_string(digest));
}

static bool has_digests(const json_t *layers, const json_t *digests, size_t count) {
        for (size_t i = 0; i < count; i++)
                if (!json_equal(field(json_array_get(layers, i), "digest"), json_array_get(digests, i)))
                        return false;
        return true;
}

/* The manifest comes first, so that the layers which the cache has need no download. The rest are fetched by
 * that manifest's digest, in case the tag moves meanwhile. */
static int pull(Build *build, const char *name, Stack *stack, json_t **ret) {
        bool is_plain = field_bool(field(build->recipe, "login"), "plain_http");
        const char *failure = FORMAT("cannot pull %.200s", name);
        auto_json json_t *summary = NULL, *layers = json_array();

        int r = registry_prepare(build, name);
        if (r >= 0)
                r = build_guest_run(build, failure,
                                    json_pack("[sssso]", "skopeo", "inspect", "--no-tags",
                                              is_plain ? "--tls-verify=false" : "--retry-times=2",
                                              source_of(name, NULL)),
                                    NULL, &summary);

        const json_t *digests = field(summary, "Layers");
        for_each_item(digest, digests)
                json_array_append_new(layers, json_pack("{sO}", "digest", digest));
        if (r >= 0)
                r = stack_find(build, NULL, layers, stack);
        if (r < 0)
                return r;

        json_t *command = json_pack("[sos]", "fetch-image", source_of(name, field_text(summary, "Digest")),
                                    is_plain ? "--src-tls-verify=false" : "--retry-times=2");
        append_unneeded(command, digests, stack->cached);
        r = build_guest_run(build, failure, command, NULL, ret);
        return r < 0 || has_digests(field(*ret, "layers"), digests, stack->cached)
                       ? r
                       : fail(&build->caller.fault, FAULT_INVALID,
                              "%s: its layers are not those of its manifest", failure);
}

static int load_archive(Build *build, const char *blob, Stack *stack, json_t **ret) {
        int r = machine_write_blob(build, ARCHIVE, blob);

        if (r >= 0)
                r = build_guest_run(build, "the upload is no OCI or Docker archive",
                                    json_pack("[ss]", "load-image", ARCHIVE), NULL, ret);
        return r < 0 ? r : stack_find(build, NULL, field(*ret, "layers"), stack);
}

int image_import(Build *build, const json_t *step) {
        const char *archive = field_text(step, "archive");
        auto_json json_t *image = NULL;
        auto_stack Stack stack = {};

        /* The guest's own disk holds the layers, and an archive besides. */
        int r = build_guest_create(build, (archive ? 2 : 1) * build_disk_mib(build), NULL);
        if (r >= 0)
                r = archive ? load_archive(build, archive, &stack, &image)
                            : pull(build, field_text_or(step, "image", ""), &stack, &image);
        if (r >= 0)
                r = configuration_take(build, image);
        return r < 0 ? r : stack_finish(build, field(image, "layers"), &stack);
}
