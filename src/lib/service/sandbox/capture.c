/* capture.c: admits and makes captures, and publishes one as a template. */
#include "lib/service/sandbox/capture.h"

#include "lib/model/admission.h"
#include "lib/service/guest/wake.h"
#include "lib/service/template/builds.h"
#include "lib/service/template/templates.h"

json_t *capture_input(const Uuid *capture, bool with_memory) {
        return json_pack("{ss sb}", "capture", capture->text, "with_memory", with_memory);
}

json_t *manifest_of_capture(const Sandbox *sandbox, const Uuid *capture, bool with_memory) {
        json_t *env = json_object();

        /* Only the template's variables: the sandbox's own were meant for it alone, and may be secret. */
        json_object_update(env, field(sandbox->manifest, "env"));
        return json_merge(json_merge(json_pick(sandbox->manifest, "workdir", "apps", "systemd"),
                                     shape_to_json(sandbox->shape)),
                          json_pack("{ss ss so sb sb}", "image", capture->text, "user", sandbox->default_user,
                                    "env", env, "has_memory", with_memory, "boots", true));
}

int capture_lock(Caller *caller, const Uuid *id, Verb verb, Sandbox *sandbox) {
        int r = sandbox_lock_queue(caller, id, verb, sandbox);

        if (r >= 0 && sandbox->volumes)
                return fail(&caller->fault, FAULT_INVALID,
                            "a sandbox that has volumes cannot be forked or checkpointed, "
                            "since a volume has one owner and one past");
        return r;
}

int capture_admit(Caller *caller, const Uuid *id, Verb verb, Sandbox *sandbox) {
        int r = capture_lock(caller, id, verb, sandbox);

        return r < 0 ? r : sandbox_admit_use(caller, id, USE_ACCESS, sandbox);
}

int sandbox_capture(Caller *caller, const Uuid *id, const json_t *input) {
        auto_sandbox Sandbox sandbox = {};

        int r = input ? sandbox_await_running(caller, id, USE_ACCESS, &sandbox) : -ENOMEM;
        if (r >= 0 && field_bool(input, "with_memory") && sandbox.volumes)
                return fail(&caller->fault, FAULT_INVALID,
                            "the memory of a sandbox that has volumes cannot be copied; "
                            "a snapshot with memory: false has its disk");
        return r < 0 ? r : sandbox_perform(caller, id, VERB_CAPTURE, input);
}

int template_capture(Caller *caller, const Uuid *sandbox, const char *name, const json_t *tags,
                     bool with_memory, json_t **ret_template) {
        Db *db = caller->service->db;
        auto_json json_t *template = NULL;
        auto_sandbox Sandbox source = {};
        Uuid build = {}, capture = uuid_new();

        int r = sandbox_load(caller, sandbox, &source);
        if (r >= 0)
                r = admit_capture(db, &source, &caller->fault);

        int is_new = r < 0 ? r : template_ensure(caller, name, &template);
        if (is_new < 0)
                return is_new;

        auto_json json_t *manifest = manifest_of_capture(&source, &capture, with_memory),
                         *input = capture_input(&capture, with_memory);
        json_object_set(manifest, "source_env", source.env);
        r = build_create(caller, template, tags, NULL, &build);
        if (r >= 0)
                r = db_exec(db, SQL("UPDATE builds SET state = 'building', manifest = $2 WHERE id = $1",
                                    build.text, manifest));
        if (r >= 0)
                r = sandbox_capture(caller, sandbox, input);
        if (r >= 0)
                r = db_exec(db, SQL("UPDATE custom_templates SET source_sandbox_id = $3, updated_at = now() "
                                    "WHERE id = $4 RETURNING publish_build($1, $2)",
                                    build.text, manifest, sandbox->text, field_text(template, "id")));
        if (r < 0)
                (void) db_exec(db, is_new ? SQL("DELETE FROM custom_templates WHERE id = $1",
                                                field_text(template, "id"))
                                          : SQL("DELETE FROM builds WHERE id = $1", build.text));
        else
                *ret_template = TAKE_PTR(template);
        return r;
}

int captured_templates_list(Caller *caller, const Uuid *source, const char *name, const char *tag,
                            const PageRequest *request, PageRows *ret) {
        return page_fetch(
                caller, request,
                SQL("SELECT DISTINCT ON (id) id, name, tag "
                    "FROM custom_templates JOIN template_tags ON template_id = id "
                    "WHERE organization_id = $1 AND source_sandbox_id = coalesce($2, source_sandbox_id) "
                    " AND name = coalesce($3, name) AND tag = coalesce($4, tag) AND ($5::uuid IS NULL OR id < $5) "
                    " AND key_may_use($7, 'templates', name) "
                    "ORDER BY id DESC, template_tags.created_at DESC LIMIT $6",
                    organization_of(caller), uuid_or_null(source), name, tag, request->after,
                    request->limit + 1, bounded_key_of(caller)),
                ret);
}
