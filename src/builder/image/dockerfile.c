/* dockerfile.c: has BuildKit build a Dockerfile in the build guest.
 *
 * The engine keeps its cache on a drive of its own. That drive is captured after a build, and the next starts
 * from a clone of it: of the same template's last one if there is any, and else of the organization's. */
#include "builder/cache.h"
#include "builder/image/image.h"
#include "builder/image/outline.h"
#include "builder/machine.h"
#include "builder/systemd.h"
#include "lib/agent/protocol.h"
#include "lib/egress/sealed.h"

#define REQUEST "/run/request.json"
#define DOCKERFILE "/var/tmp/file/Dockerfile"
#define CONTEXT "/var/tmp/context"

/* The engine's cache and the result take a slot each. */
#define TEMPLATES_MAX (VOLUMES_MAX - 2)

typedef struct Engine {
        Outline outline;
        json_t *bases; /* The manifests of the outline's templates, in their order. */
        Scratch cache;
        Digest keys[2];
} Engine;

static void engine_done(Engine *engine) {
        outline_done(&engine->outline);
        json_decref(engine->bases);
}

static int resolve_bases(Build *build, Engine *engine) {
        if (json_array_size(engine->outline.templates) > TEMPLATES_MAX)
                return fail(&build->caller.fault, FAULT_INVALID,
                            "a Dockerfile can start from at most %d different templates", TEMPLATES_MAX);

        for_each_item(template, engine->outline.templates) {
                json_t *manifest = NULL;

                int r = build_resolve_base(build, field_text(template, "reference"), &manifest);
                if (r < 0 || json_array_append_new(engine->bases, manifest) < 0)
                        return r < 0 ? r : -ENOMEM;
        }
        return 0;
}

/* What an engine stores fits its own version, so the keys include the guest's digest. */
static int mount_cache(Build *build, Engine *engine) {
        auto_json json_t *last = NULL;
        int r = 0;

        engine->keys[0] = cache_key_with_login(
                build, json_merge(json_pick(build->guest, "digest"), json_pick(build->row, "template_id")));
        engine->keys[1] = cache_key_with_login(build, json_pick(build->guest, "digest"));
        for (size_t i = 0; r == 0 && i < ELEMENTSOF(engine->keys); i++)
                r = cache_recall(build, &engine->keys[i], field_text(build->guest, "node_id"), &last);
        return r < 0 ? r
                     : scratch_mount(build, "/var/lib/docker", last, 2 * build_disk_mib(build),
                                     &engine->cache);
}

static int keep_cache(Build *build, Engine *engine) {
        auto_json json_t *manifest = json_pack("{sb}", "is_engine", true);

        int r = scratch_capture(build, &engine->cache, manifest);
        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(engine->keys); i++)
                r = cache_remember(build, &engine->keys[i], manifest);
        return r;
}

static int mount_bases_and_write_request(Build *build, const Engine *engine) {
        auto_json json_t *request =
                json_pack("{s[] sI sb}", "templates", "keep_mib", (json_int_t) build_disk_mib(build) / 2,
                          "plain_http", field_bool(field(build->recipe, "login"), "plain_http"));
        int r = 0;

        for (size_t i = 0; r >= 0 && i < json_array_size(engine->bases); i++) {
                const json_t *base = json_array_get(engine->bases, i);
                const char *path = FORMAT("/mnt/template-%zu", i);

                r = scratch_mount(build, path, base, 0, &(Scratch) {});
                json_array_append_new(field(request, "templates"),
                                      json_pack("{sO ss sO so}", "name",
                                                field(json_array_get(engine->outline.templates, i), "name"),
                                                "path", path, "image", field(base, "image"), "config",
                                                configuration_of_template(base)));
        }
        return r < 0 ? r : build_guest_write_json(build, REQUEST, request);
}

/* Whoever packed the context has chosen its files, so the engine gets an ignore file that lists nothing. */
static int write_sources(Build *build, const json_t *step, const Buffer *text) {
        int r = machine_write(build, DOCKERFILE, buffer_data(text), text->size);

        if (r >= 0)
                r = machine_write(build, DOCKERFILE ".dockerignore", "#\n", 2);
        if (r < 0)
                return r;
        return field(step, "blob") ? machine_send_blob(build, "unpack", json_pack("{ss}", "path", CONTEXT),
                                                       field_text(step, "blob"))
                                   : machine_ask(build, "mkdir", json_pack("{ss}", "path", CONTEXT));
}

/* The secrets go to files in the guest's memory, and so are in no capture. */
static int add_secrets(Build *build, json_t *command) {
        auto_json json_t *opened = json_pick(build->recipe, "secrets", "sealed_secrets");
        const char *id;
        json_t *value;

        int r = field_open(SECRET_LOGIN, organization_of(&build->caller), opened, "secrets",
                           &build->caller.fault);
        auto_json json_t *secrets = json_loads(field_text_or(opened, "secrets", "{}"), 0, NULL);
        json_object_foreach(secrets, id, value) {
                const char *path = FORMAT("/run/secrets/%zu", json_array_size(command));

                if (r >= 0)
                        r = machine_write(build, path, json_string_value(value), json_string_length(value));
                json_array_append_new(command, json_sprintf("--secret=id=%s,src=%s", id, path));
        }
        return r;
}

static int run_engine(Build *build, const json_t *step, json_t **ret) {
        auto_json json_t *command = json_pack("[ssss]", "run-engine", REQUEST, "--file=" DOCKERFILE, CONTEXT);
        Progress progress = {};
        const char *name;
        json_t *value;

        json_object_foreach(field(step, "arguments"), name, value)
                json_array_append_new(command,
                                      json_sprintf("--build-arg=%s=%s", name, json_string_value(value)));
        if (field(step, "target"))
                json_array_append_new(command, json_sprintf("--target=%s", field_text(step, "target")));

        int r = add_secrets(build, command);
        if (r < 0)
                return r;

        build->progress = &progress;
        r = build_guest_run(build, "the engine failed", json_incref(command), NULL, ret);
        build->progress = NULL;
        text_set(build->step, "%s", r < 0 ? progress_failed_step(&progress) : "finalize");
        return r < 0 && progress.cause[0] ? progress_explain(&progress, &build->caller.fault) : r;
}

static json_t *health_command(const json_t *config) {
        const json_t *test = field(field(config, "Healthcheck"), "Test");
        const char *kind = json_string_value(json_array_get(test, 0));

        if (!STR_IN_SET(kind, "CMD", "CMD-SHELL"))
                return NULL;

        json_t *command = streq(kind, "CMD")                            ? json_array()
                          : json_array_size(field(config, "Shell")) > 0 ? json_copy(field(config, "Shell"))
                                                                        : json_pack("[ss]", "/bin/sh", "-c");
        for (size_t i = 1; i < json_array_size(test); i++)
                json_array_append(command, json_array_get(test, i));
        return command;
}

/* What the base image would run is left alone, unless the file has a command of its own. */
static int take_app(Build *build, const Outline *outline, const json_t *config) {
        auto_json json_t *command = json_array();

        if (outline->sets_command) {
                json_array_extend(command, field(config, "Entrypoint"));
                json_array_extend(command, field(config, "Cmd"));
        }
        if (is_init_command(command)) {
                build->needs_systemd = true;
                json_array_clear(command);
        }

        build->app = json_pack("{sO* so* ss}", "command", json_array_size(command) > 0 ? command : NULL,
                               "ready", outline->sets_check ? health_command(config) : NULL, "cwd",
                               field_text_or(build->manifest, "workdir", "/"));
        return build->app ? 0 : -ENOMEM;
}

static const json_t *base_of(const Engine *engine, const json_t *image) {
        for (size_t i = 0; i < json_array_size(engine->bases); i++)
                if (json_equal(field(json_array_get(engine->outline.templates, i), "name"),
                               field(image, "base")))
                        return json_array_get(engine->bases, i);
        return NULL;
}

static int take_result(Build *build, const Engine *engine, const json_t *image) {
        const json_t *base = base_of(engine, image);
        auto_stack Stack stack = {};

        json_object_update(build->manifest, (json_t *) base);
        int r = configuration_take(build, image);
        if (r >= 0)
                r = take_app(build, &engine->outline, field(image, "config"));
        if (r >= 0)
                r = stack_find(build, base, field(image, "layers"), &stack);
        return r < 0 ? r : stack_finish(build, field(image, "layers"), &stack);
}

int image_build(Build *build, const json_t *step) {
        auto_cleanup(engine_done) Engine engine = { .bases = json_array() };
        auto_json json_t *image = NULL;

        int r = outline_read(field_text_or(step, "dockerfile", ""), field(step, "arguments"),
                             field_text(step, "target"), &engine.outline);
        if (r >= 0)
                r = resolve_bases(build, &engine);
        if (r >= 0)
                r = build_guest_create(build, build_disk_mib(build), engine.bases);
        if (r >= 0)
                r = mount_cache(build, &engine);
        if (r >= 0)
                r = mount_bases_and_write_request(build, &engine);
        if (r >= 0)
                r = registry_prepare(build, json_string_value(engine.outline.first_image));
        if (r >= 0)
                r = write_sources(build, step, &engine.outline.text);
        if (r >= 0)
                r = run_engine(build, step, &image);
        if (r >= 0)
                r = keep_cache(build, &engine);
        return r < 0 ? r : take_result(build, &engine, image);
}
