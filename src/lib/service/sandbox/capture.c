/* capture.c: copies of a running sandbox that outlive it, as templates. */
#include "lib/service/sandbox/capture.h"

#include "lib/service/guest/guest_call.h"
#include "lib/service/template/templates.h"

json_t *manifest_of_capture(const json_t *sandbox, const Uuid *capture, bool with_memory) {
        const json_t *own = field(sandbox, "manifest");
        json_t *env = json_object();

        /* Only the template's variables: the sandbox's own were meant for it alone, and may be secret. */
        json_object_update(env, field(own, "env"));
        return json_merge(json_merge(json_pick(own, "workdir", "apps"),
                                     json_pick(sandbox, "vcpu", "memory_mib", "disk_mib")),
                          json_pack("{ss sO so sb sb}", "image", capture->text, "user",
                                    field(sandbox, "default_user"), "env", env, "has_memory", with_memory,
                                    "boots", true));
}

int sandbox_capture(Caller *caller, const Uuid *sandbox, const Uuid *capture, bool with_memory) {
        auto_json json_t *row = NULL,
                         *input = json_pack("{ss sb}", "capture", capture->text, "with_memory", with_memory);

        int r = sandbox_await_running(caller, sandbox, USE_ACCESS, &row);
        if (r >= 0 && with_memory && field(row, "volumes"))
                return fail(
                        &caller->fault, FAULT_INVALID,
                        "the memory of a sandbox that has volumes cannot be copied; a snapshot with memory: false has its disk");
        return r < 0 ? r : sandbox_perform(caller, sandbox, "capture", input);
}

int template_capture(Caller *caller, const Uuid *sandbox, const char *name, const json_t *tags,
                     bool with_memory, json_t **ret_template) {
        Db *db = caller->service->db;
        auto_json json_t *row = NULL, *template = NULL;
        Uuid build = {}, capture = uuid_new();

        int r = sandbox_load(caller, sandbox, &row),
            is_new = r < 0 ? r : template_ensure(caller, name, &template);
        if (is_new < 0)
                return is_new;

        auto_json json_t *manifest = manifest_of_capture(row, &capture, with_memory);
        json_object_set(manifest, "source_env", field(row, "env"));
        r = build_create(caller, template, tags, NULL, &build);
        if (r >= 0)
                r = db_exec(db, SQL("UPDATE builds SET state = 'building', manifest = $2 WHERE id = $1",
                                    build.text, manifest));
        if (r >= 0)
                r = sandbox_capture(caller, sandbox, &capture, with_memory);
        if (r >= 0)
                r = db_exec(
                        db,
                        SQL("UPDATE custom_templates SET source_sandbox_id = $3, updated_at = now() WHERE id = $4 RETURNING publish_build($1, $2)",
                            build.text, manifest, sandbox->text, field_text(template, "id")));
        if (r < 0)
                (void) db_exec(db, is_new ? SQL("DELETE FROM custom_templates WHERE id = $1",
                                                field_text(template, "id"))
                                          : SQL("DELETE FROM builds WHERE id = $1", build.text));
        else
                *ret_template = TAKE_PTR(template);
        return r;
}
