/* steps.c: runs each kind of step, and keeps the cache of their results. A step's key in the cache includes
 * the capture that it starts from, so whatever follows a step that was run again is run again too. */
#include "builder/steps.h"

#include "builder/cache.h"
#include "builder/expand.h"
#include "builder/image/image.h"
#include "builder/log.h"
#include "builder/machine.h"
#include "builder/systemd.h"

static void set_manifest(Build *build, json_t *manifest) {
        json_decref(build->manifest);
        build->manifest = manifest;
}

static Digest key_of(const Build *build, const json_t *step) {
        json_t *parts = json_merge(json_copy((json_t *) step), json_pack("{sO}", "before", build->manifest));

        json_object_del(parts, "force");
        json_object_del(parts, "label");
        return field_is(step, "type", "from")
                       ? cache_key_with_login(
                                 build,
                                 json_merge(parts, json_pick(build->recipe, "default_user", "is_import")))
                       : cache_key(build, parts);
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
        if (r < 0)
                return r;
        return field(step, "blob")
                       ? machine_write_blob(build, json_string_value(path), field_text(step, "blob"))
                       : machine_write(build, json_string_value(path), buffer_data(&data), data.size);
}

static int copy_files(Build *build, const json_t *step) {
        auto_json json_t *sources = json_array(), *destination = NULL, *owner = NULL;

        int r = build_expand_path(build, field_text(step, "destination"), &destination);
        if (r >= 0 && field(step, "owner"))
                r = build_expand(build, field_text(step, "owner"), &owner);
        else if (field_bool(step, "owned_by_user"))
                owner = json_incref(field(build->manifest, "user"));

        for_each_text(source, field(step, "sources")) {
                json_t *expanded = NULL;

                r = r < 0 ? r : build_expand(build, source, &expanded);
                json_array_append_new(sources, expanded);
        }
        return r < 0 ? r
                     : machine_send_blob(build, "place",
                                         json_pack("{sO sO sO* sO*}", "sources", sources, "destination",
                                                   destination, "owner", owner, "mode", field(step, "mode")),
                                         field_text(step, "blob"));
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

static int change_disk(Build *build, const json_t *step) {
        const char *type = field_text(step, "type");

        if (streq(type, "from"))
                return machine_ask(build, "adopt", json_object());
        if (streq(type, "provision"))
                return machine_ask(build, "adopt", json_pack("{sb}", "as_e2b", true));
        if (streq(type, "copy"))
                return copy_files(build, step);
        if (streq(type, "run"))
                return run_command(build, step);
        return streq(type, "write")     ? write_file(build, step)
               : streq(type, "workdir") ? make_workdir(build, step)
                                        : set_user(build, step);
}

/* The build guest is not on the manifest's disk, so it cannot run the next step. */
static int make_image(Build *build, const json_t *step) {
        int r = field_is(step, "type", "dockerfile") ? image_build(build, step) : image_import(build, step);

        machine_delete(build, &build->sandbox);
        return r < 0 ? r : 1;
}

static int set_up_systemd(Build *build, const json_t *step) {
        int r = field_bool(step, "only_if_expected") ? systemd_is_expected(build) : 1;
        if (r <= 0)
                return r < 0 ? r : 1;

        /* An installation that has failed may work the next time, so that outcome is not cached. */
        r = systemd_install(build, step);
        if (r <= 0)
                return r;

        /* Only a boot starts systemd. */
        r = machine_capture(build, false);
        machine_delete(build, &build->sandbox);
        return r < 0 ? r : 1;
}

/* Returns 1 if the result is worth keeping in the cache. */
static int perform(Build *build, const json_t *step) {
        if (field_is(step, "type", "from") && !field(step, "template"))
                return make_image(build, step);

        int r = machine_ensure(build);
        if (r < 0 || field_is(step, "type", "systemd"))
                return r < 0 ? r : set_up_systemd(build, step);

        /* Even a step that starts from a stock template ends in a capture, since an upgrade replaces that. */
        r = change_disk(build, step);
        if (r >= 0)
                r = machine_capture(build, false);
        return r < 0 ? r : 1;
}

static int take_cached(Build *build, const json_t *step) {
        Digest key = key_of(build, step);
        json_t *cached = NULL;

        int r = cache_recall(build, &key, NULL, &cached);
        if (r > 0) {
                set_manifest(build, cached);
                machine_delete(build, &build->sandbox);
                build_log(build, "info", "CACHED");
        }
        if (r != 0)
                return r;

        r = perform(build, step);
        return r <= 0 ? r : cache_remember(build, &key, build->manifest);
}

int step_take(Build *build, const json_t *step) {
        const char *type = field_text(step, "type");

        build->is_forced = field_bool(step, "force") || field_bool(build->recipe, "force");
        build->last_output[0] = '\0';
        if (!build->manifest) {
                int r = field(step, "template")
                                ? build_resolve_base(build, field_text(step, "template"), &build->manifest)
                        : (build->manifest = json_object()) ? 0
                                                            : -ENOMEM;
                if (r < 0)
                        return r;
        }

        /* The engine has a cache of its own. */
        if (streq(type, "dockerfile"))
                return make_image(build, step);
        if (STR_IN_SET(type, "env", "arg"))
                return set_variables(build, step);
        return streq(type, "user") && !field_bool(step, "adds_account") ? set_user(build, step)
                                                                        : take_cached(build, step);
}
