/* steps.c: runs each kind of step, and keeps the cache of their results. A step's key in the cache includes
 * the capture that it starts from, so whatever follows a step that was run again is run again too. */
#include "builder/steps.h"

#include "builder/copy.h"
#include "builder/import.h"
#include "builder/log.h"
#include "builder/machine.h"
#include "lib/base/encoding.h"
#include "lib/base/text.h"
#include "lib/recipe/expand.h"
#include "lib/service/template/releases.h"

static void set_manifest(Build *build, json_t *manifest) {
        json_decref(build->manifest);
        build->manifest = manifest;
}

/* Consumes the rest. The registry's login is part of the key, so that a build without it cannot get a private
 * image from the cache. */
static Digest key_of(const Build *build, const json_t *before, const json_t *step, json_t *rest) {
        auto_json json_t *parts = json_merge(
                json_copy((json_t *) step),
                json_merge(rest,
                           json_pack("{sO sI sO? so}", "before", before, "disk_mib",
                                     (json_int_t) build_disk_mib(build), "source",
                                     field(step, "stage") ? json_array_get(build->stages,
                                                                           (size_t) field_int(step, "stage"))
                                                          : NULL,
                                     "recipe",
                                     field_is(step, "type", "from")
                                             ? json_pick(build->recipe, "is_shared", "default_user", "login")
                                             : json_pick(build->recipe, "is_shared"))));

        if (field_is(step, "type", "from"))
                json_object_set(parts, "salt", build->login_salt);
        json_object_del(parts, "force");
        json_object_del(parts, "label");

        Digest key;
        if (sha256_of_json(parts, &key) >= 0)
                return key;

        Secret unique = secret_new();
        return sha256_hex(unique.text, strlen(unique.text));
}

static int remember(Build *build, const Digest *key) {
        return db_exec(
                build->caller.service->db,
                SQL("INSERT INTO build_cache (organization_id, key, build_id, manifest) SELECT organization_id, $2, id, $3 FROM builds WHERE id = $1 "
                    "ON CONFLICT (organization_id, key, build_id) DO UPDATE SET manifest = $3",
                    field_text(build->row, "id"), key->text, build->manifest));
}

/* Returns 1 if the cache has the step's result. The build then gets a cache row of its own, so that the
 * result outlives the build that made it. */
static int recall(Build *build, const json_t *step, const Digest *key) {
        auto_json json_t *row = NULL;

        if (field_bool(step, "force") || field_bool(build->recipe, "force"))
                return 0;

        int r = db_row(
                build->caller.service->db, &row,
                SQL("INSERT INTO build_cache (organization_id, key, build_id, manifest) "
                    "(SELECT organization_id, key, $3, manifest FROM build_cache WHERE organization_id = $1 AND key = $2 ORDER BY used_at DESC LIMIT 1 FOR KEY SHARE) "
                    "ON CONFLICT (organization_id, key, build_id) DO UPDATE SET used_at = now() RETURNING manifest",
                    organization_of(&build->caller), key->text, field_text(build->row, "id")));
        if (r <= 0)
                return r;

        set_manifest(build, json_incref(field(row, "manifest")));
        machine_delete(build, &build->sandbox);
        build_log(build, "info", "CACHED");
        return 1;
}

static int run_command(Build *build, const json_t *step) {
        Fault *fault = &build->caller.fault;
        const json_t *command = field(step, "command");
        const char *user = field_text_or(step, "user", field_text(build->manifest, "user"));
        const char *what = FORMAT("failed to run command '%.200s'",
                                  json_string_value(json_array_get(command, json_array_size(command) - 1)));

        int r = machine_run(build,
                            json_pack("{sO ss sO* so}", "command", command, "user", user, "cwd",
                                      field(build->manifest, "workdir"), "env", build_variables(build)),
                            NULL);
        /* In E2B's words, which its users' programs look for. */
        if (streq(fault_detail(fault, "reason"), "unknown_user"))
                return fail(fault, FAULT_INVALID,
                            "%s: command failed: unauthenticated: invalid username: '%s'", what, user);
        if (r == -ENOEXEC)
                return fail(fault, FAULT_INVALID, "%s: %s", what, fault->message);
        return r > 0 ? fail(fault, FAULT_INVALID, "%s: exit status %d%s%s", what, r,
                            build->last_output[0] ? ": " : "", build->last_output)
                     : r;
}

static int write_file(Build *build, const json_t *step) {
        const char *text = field_text_or(step, "base64", "");
        auto_json json_t *path = NULL;
        auto_buffer Buffer data = {};

        if (base64_decode(text, strlen(text), &data) < 0)
                return fail(&build->caller.fault, FAULT_INVALID, "its bytes are not standard, padded base64");

        int r = build_expand_path(build, field_text(step, "destination"), &path);
        return r < 0 ? r : machine_write(build, json_string_value(path), field_text(step, "blob"), &data);
}

static int make_workdir(Build *build, const json_t *step) {
        auto_json json_t *path = NULL;

        int r = build_expand_path(build, field_text(step, "path"), &path);
        if (r >= 0)
                r = machine_ask(build, "mkdir",
                                json_pack("{sO sO sb sb}", "path", path, "user",
                                          field(build->manifest, "user"), "privileged", true, "parents",
                                          true));
        return r < 0 ? r : json_object_set(build->manifest, "workdir", path);
}

static int set_user(Build *build, const json_t *step) {
        auto_json json_t *user = NULL;

        int r = build_expand(build, field_text(step, "user"), &user);
        if (r >= 0 && field_bool(step, "adds_account"))
                r = machine_ask(build, "adopt", json_pack("{sO}", "account", user));
        return r < 0 ? r : json_object_set(build->manifest, "user", user);
}

/* Each value sees the variables as they were before the step. */
static int set_variables(Build *build, const json_t *step) {
        const char *kind = field_is(step, "type", "arg") ? "arguments" : "env", *name;
        auto_json json_t *before = build_variables(build), *after = json_object();
        json_t *value;

        json_object_update(after, field(build->manifest, kind));
        json_object_update(after, field(step, "exact"));
        json_object_foreach(field(step, "variables"), name, value)
                if (json_object_set_new(
                            after, name,
                            expand(json_string_value(value), before, field_bool(step, "keeps_unknown"))) < 0)
                        return fail(&build->caller.fault, FAULT_INVALID, "the value of %.100s is too large",
                                    name);
        if (json_dumpb(after, NULL, 0, JSON_COMPACT) > 256 * KIB)
                return fail(&build->caller.fault, FAULT_INVALID, "the variables have more than 256 KiB");
        return json_object_set(build->manifest, kind, after);
}

static int change_disk(Build *build, const json_t *step, Digest *ret_files) {
        const char *type = field_text(step, "type");

        if (streq(type, "from") && !field(step, "template"))
                return import_image(build, step);

        int r = machine_ensure(build);
        if (r < 0 || streq(type, "from"))
                return r < 0 ? r : machine_ask(build, "adopt", json_object());
        if (streq(type, "provision"))
                return machine_ask(build, "adopt", json_pack("{sb}", "as_e2b", true));
        if (streq(type, "copy"))
                return copy_files(build, step, ret_files);
        if (streq(type, "run"))
                return run_command(build, step);
        return streq(type, "write")     ? write_file(build, step)
               : streq(type, "workdir") ? make_workdir(build, step)
                                        : set_user(build, step);
}

static int take_cached(Build *build, const json_t *step) {
        auto_json json_t *before = json_deep_copy(build->manifest);
        Digest key = key_of(build, before, step, json_object()), files = {};

        build->last_output[0] = '\0';
        int r = recall(build, step, &key);
        if (r != 0)
                return r;

        r = change_disk(build, step, &files);
        if (r < 0)
                return r;

        /* A context's hash changes with any of its files, so the cache is asked again with a digest of only
         * the files that this step copied. */
        Digest by_files = key_of(build, before, step, json_pack("{ss}", "blob", files.text));
        r = files.text[0] ? recall(build, step, &by_files) : 0;
        if (r == 0)
                r = machine_capture(build, false);
        if (r >= 0 && files.text[0])
                r = remember(build, &by_files);
        return r < 0 ? r : remember(build, &key);
}

/* A build for every organization runs in its admin's, where a user may have a template of any name. Such a
 * build must not start from that. */
static int resolve_base(Build *build, const char *reference, json_t **release) {
        Caller caller = build->caller;

        caller.manages_shared = field_bool(build->recipe, "is_shared");
        int r = template_resolve(&caller, reference, release);
        build->caller.fault = caller.fault;
        return r;
}

static int begin_stage(Build *build, const json_t *step) {
        auto_json json_t *release = NULL;

        machine_delete(build, &build->sandbox);
        if (build->manifest)
                json_array_append(build->stages, build->manifest);

        if (field(step, "stage")) {
                set_manifest(build, json_deep_copy(json_array_get(build->stages,
                                                                  (size_t) field_int(step, "stage"))));
                return 0;
        }

        int r = field(step, "template") ? resolve_base(build, field_text(step, "template"), &release) : 0;
        if (r < 0)
                return r;

        /* A stock template's disk is captured too, since an upgrade replaces it. */
        set_manifest(build, json_pick(field(release, "manifest"), "image", "user", "env", "workdir", "apps",
                                      "warmup", "vcpu", "memory_mib", "disk_mib"));
        r = take_cached(build, step);

        /* The import's sandbox had the image on a second drive, so it cannot run the next step. */
        if (!release)
                machine_delete(build, &build->sandbox);
        return r;
}

int step_take(Build *build, const json_t *step) {
        if (field_is(step, "type", "from"))
                return begin_stage(build, step);
        if (STR_IN_SET(field_text(step, "type"), "env", "arg"))
                return set_variables(build, step);
        return field_is(step, "type", "user") && !field_bool(step, "adds_account") ? set_user(build, step)
                                                                                   : take_cached(build, step);
}
