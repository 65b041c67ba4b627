/* build.c: takes one build from its recipe to a published release, or records why it failed. */
#include "builder/build.h"

#include "builder/cache.h"
#include "builder/expand.h"
#include "builder/log.h"
#include "builder/machine.h"
#include "builder/steps.h"
#include "builder/systemd.h"
#include "lib/agent/protocol.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/egress/sealed.h"
#include "lib/model/shape.h"
#include "lib/service/network/egress.h"
#include "lib/service/template/releases.h"

/* A condition on blobs: the uploads of the organization $1 that the steps $2 name. */
#define OWN_BLOBS                                                                                            \
        " organization_id = $1 AND hash IN (SELECT jsonb_path_query($2, '$[*].blob') #>> '{}' UNION SELECT jsonb_path_query($2, '$[*].archive') #>> '{}') "

int64_t build_disk_mib(const Build *build) {
        return field_int_or(field(build->row, "resources"), "disk_mib", DEFAULT_BUILD_DISK_MIB);
}

/* A build for every organization runs in its admin's, where a user may have a template of any name. Such a
 * build must not start from that. */
int build_resolve_base(Build *build, const char *reference, json_t **ret) {
        auto_json json_t *release = NULL;
        Caller caller = build->caller;

        caller.manages_shared = field_bool(build->recipe, "is_shared");
        int r = template_resolve(&caller, reference, &release);
        build->caller.fault = caller.fault;
        if (r < 0)
                return r;

        *ret = json_pick(field(release, "manifest"), "image", "user", "env", "workdir", "apps", "warmup",
                         "vcpu", "memory_mib", "disk_mib", "systemd");
        return *ret ? 0 : -ENOMEM;
}

json_t *build_variables(const Build *build) {
        json_t *variables = json_pack("{ss}", "PATH", GUEST_DEFAULT_PATH);

        json_object_update(variables, field(build->manifest, "arguments"));
        json_object_update(variables, field(build->manifest, "env"));
        return variables;
}

int build_expand(Build *build, const char *text, json_t **ret) {
        auto_json json_t *variables = build_variables(build);

        *ret = expand(text, variables, false);
        if (json_string_length(*ret) == 0 || json_string_length(*ret) > PATH_MAX)
                return fail(&build->caller.fault, FAULT_INVALID, "\"%.200s\" comes out empty or too long",
                            text);
        return 0;
}

int build_expand_path(Build *build, const char *text, json_t **ret) {
        const char *user = field_text_or(build->manifest, "user", "root"),
                   *directory = field_text(build->manifest, "workdir");
        auto_json json_t *path = NULL;

        /* An E2B build starts in its user's home directory, and any other in the root. */
        if (!directory)
                directory = !field(build->recipe, "default_user") ? ""
                            : streq(user, "root")                 ? "/root"
                                                                  : FORMAT("/home/%s", user);

        int r = build_expand(build, text, &path);
        if (r >= 0)
                *ret = json_string_value(path)[0] == '/'
                               ? TAKE_PTR(path)
                               : json_sprintf("%s/%s", streq(directory, "/") ? "" : directory,
                                              json_string_value(path));
        return r;
}

/* A template's own apps come after those of the template that it was built from. */
static json_t *gather_apps(const Build *build) {
        json_t *apps = systemd_apps(build->manifest),
               *given = json_array_get(field(build->recipe, "apps"), 0);

        for_each_item(app, field(build->manifest, "apps"))
                if (!field_bool(build->recipe, "clears_apps") && !field(app, "awaits_systemd"))
                        json_array_append(apps, app);

        /* A request's start command replaces a Dockerfile's, and its ready check only the check. */
        if (!build->app || field(given, "command"))
                json_array_extend(apps, field(build->recipe, "apps"));
        else if (given || field(build->app, "command") || field(build->app, "ready"))
                json_array_append_new(
                        apps, json_merge(json_copy(build->app), given ? json_copy(given) : json_object()));
        return apps;
}

/* A template that has apps is captured with its memory, so that they are running in every sandbox. For one
 * that has none, creating a first sandbox makes the worker take a base snapshot, as it will later for any
 * other size. An import gets none, which would take more room than most images add to their base. */
static int finish(Build *build) {
        Db *db = build->caller.service->db;
        auto_json json_t *apps = gather_apps(build),
                         *own = json_pick(field(build->row, "resources"), "vcpu", "memory_mib"),
                         *digest = NULL;
        bool has_apps = json_array_size(apps) > 0, is_import = field_bool(build->recipe, "is_import");
        const char *name;
        json_t *value;

        machine_delete(build, &build->sandbox);
        json_object_foreach(own, name, value)
                if (!json_is_null(value))
                        json_object_set(build->manifest, name, value);
        json_object_del(build->manifest, "arguments");
        json_object_update_new(build->manifest,
                               json_pack("{sO sb sO}", "apps", apps, "boots", has_apps || is_import, "build",
                                         field(build->row, "id")));
        if (is_import)
                return 0;

        build_log(build, "info",
                  has_apps ? "Running the start command and the ready check" : "Making the base snapshot");
        int r = db_row(
                db, &digest,
                SQL("UPDATE builds SET manifest = $2, digest = manifest_digest($2) WHERE id = $1 RETURNING digest",
                    field_text(build->row, "id"), build->manifest));
        json_object_update(build->row, digest);
        if (r >= 0)
                r = machine_create(build, build->manifest, &build->sandbox);
        if (r >= 0)
                r = machine_ask(build, "stat", json_pack("{ss}", "path", "/"));
        if (r < 0 || !has_apps)
                return r;

        r = machine_capture(build, true);
        return r < 0 ? r : json_object_set_new(build->manifest, "has_memory", json_true());
}

/* The login goes into the keys of the cache, which are stored. Without a salt that the database lacks, they
 * would let whoever has a dump test guesses at the password. */
static int open_login(Build *build) {
        json_t *login = field(build->recipe, "login");
        auto_reply IpcReply salt = {};

        int r = field_open(SECRET_LOGIN, organization_of(&build->caller), login, "password",
                           &build->caller.fault);
        if (r < 0 || !field(login, "password"))
                return r;

        r = egress_call(&build->caller, EGRESS_METHOD("GetCacheSalt"), json_object(), &salt);
        build->login_salt = json_incref(field(salt.body, "key"));
        return r;
}

/* Consumes the step. */
static int take_own_step(Build *build, const char *words, json_t *step) {
        auto_json json_t *owned = step;

        build_log(build, "info", "%s", words);
        return step_take(build, owned);
}

/* E2B's templates all have systemd. Here one gets it when it looks as if it needs it, and can do without. */
static int add_systemd(Build *build, bool only_if_expected) {
        if (field_bool(build->manifest, "systemd"))
                return 0;
        return take_own_step(
                build, only_if_expected ? "Looking for services that need systemd" : "Setting up systemd",
                json_pack("{ss sb sb}", "type", "systemd", "only_if_expected", only_if_expected,
                          "is_optional", field(build->recipe, "default_user") != NULL));
}

static int provision(Build *build) {
        int r = field_bool(build->recipe, "systemd") ? 0 : add_systemd(build, true);

        return r < 0 ? r
                     : take_own_step(build, "Opening /home/user, /usr/local and /code to the user",
                                     json_pack("{ss}", "type", "provision"));
}

static int take_steps(Build *build) {
        const json_t *steps = field(build->recipe, "steps");

        text_set(build->step, "base");
        int r = open_login(build);

        for (size_t i = 0; r >= 0 && i < json_array_size(steps); i++) {
                const json_t *step = json_array_get(steps, i);

                if (i > 0)
                        text_set(build->step, "%zu", i);
                if (field(step, "label"))
                        build_log(build, "info", "[%s] %s",
                                  i == 0 ? "base" : FORMAT("%zu/%zu", i, json_array_size(steps) - 1),
                                  field_text(step, "label"));
                r = build_log_flush_if_due(build);
                if (r >= 0)
                        r = step_take(build, step);
                if (r >= 0 && i == 0 && (build->needs_systemd || field_bool(build->recipe, "systemd")))
                        r = add_systemd(build, false);
        }
        if (r < 0)
                return r;

        text_set(build->step, "finalize");
        if (field(build->recipe, "default_user"))
                r = provision(build);
        return r < 0 ? r : finish(build);
}

static int record_success(void *userdata) {
        const Build *build = userdata;
        Db *db = build->caller.service->db;

        int r = db_exec(
                db,
                SQL("UPDATE blobs SET was_built_on = true, expires_at = now() + interval '7 days' WHERE expires_at > now() AND" OWN_BLOBS,
                    organization_of(&build->caller), field(build->recipe, "steps")));
        if (r >= 0)
                r = cache_supersede(build);
        return r < 0 ? r
                     : db_exec(db, SQL("SELECT publish_build($1, $2), pg_notify('sandbox_changed', $1::text)",
                                       field_text(build->row, "id"), build->manifest));
}

/* A failed build keeps only its row and its log. Uploads and cached steps stay if other builds use them. */
static int record_failure(void *userdata) {
        const Build *build = userdata;
        Db *db = build->caller.service->db;
        const char *id = field_text(build->row, "id");

        int r = db_exec(
                db,
                SQL("UPDATE builds SET state = 'error', recipe = NULL, manifest = NULL, digest = NULL, failed_step = $2, error = $3, "
                    " updated_at = now() WHERE id = $1 RETURNING pg_notify('sandbox_changed', id::text)",
                    id, build->step, build->caller.fault.message));
        if (r >= 0)
                r = db_exec(db, SQL("DELETE FROM build_cache WHERE build_id = $1", id));
        return r < 0 ? r
                     : db_exec(db,
                               SQL("UPDATE blobs SET expires_at = now() WHERE NOT was_built_on AND" OWN_BLOBS
                                   " AND NOT EXISTS (SELECT FROM builds WHERE organization_id = $1 AND strpos(recipe::text, hash) > 0)",
                                   organization_of(&build->caller), field(build->recipe, "steps")));
}

static void build_done(Build *build) {
        json_decref(build->row);
        json_decref(build->login_salt);
        json_decref(build->manifest);
        json_decref(build->guest);
        json_decref(build->app);
        json_decref(build->lines);
}

void build_run(Service *service, const char *id) {
        auto_cleanup(build_done)
                Build build = { .caller = { service, .is_internal = true }, .lines = json_array() };
        Fault *fault = &build.caller.fault;

        int r = db_row(service->db, &build.row,
                       SQL("UPDATE builds SET digest = NULL WHERE id = $1 AND state = 'building' "
                           "RETURNING *, (SELECT count(*) FROM build_logs WHERE build_id = $1) AS lines",
                           id));
        if (r <= 0 ||
            uuid_parse(field_text(build.row, "organization_id"), &build.caller.principal.organization) < 0)
                return;

        build.recipe = field(build.row, "recipe");
        build.n_lines = field_int(build.row, "lines");
        r = take_steps(&build);
        machine_delete(&build, &build.sandbox);

        if (r < 0) {
                fault_ensure(fault, r);
                build_log(&build, "error", "The build failed at step %s: %s", build.step, fault->message);
        } else
                build_log(&build, "info", "The template is ready");
        (void) build_log_flush(&build);

        r = db_transact(service->db, r < 0 ? record_failure : record_success, &build);
        if (r < 0)
                log_errno(r, "Cannot record the end of the build %s", id);
}
