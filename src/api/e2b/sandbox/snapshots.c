/* snapshots.c: the routes that copy a sandbox. A snapshot is a template, and a fork is a snapshot that nobody
 * keeps. */
#include "api/e2b/sandbox/handlers.h"
#include "api/e2b/template/handlers.h"
#include "lib/base/text.h"
#include "lib/service/sandbox/capture.h"
#include "lib/service/sandbox/create.h"
#include "lib/service/template/releases.h"

static json_t *render_snapshot(const Call *, const json_t *template) {
        Uuid id = uuid_compact(field_text(template, "id"));
        const char *reference = FORMAT("%s:%s", field_text(template, "name"),
                                       field_text_or(template, "tag", E2B_DEFAULT_TAG));

        return json_pack("{ss s[s*]}", "snapshotID", reference, "names",
                         field_is(template, "name", id.text) ? NULL : reference);
}

int e2b_create_snapshot(Call *call) {
        const char *given = field_text(call->body, "name");
        auto_sandbox Sandbox sandbox = {};
        auto_json json_t *template = NULL;
        E2bName name = e2b_split_name(given ? given : "");
        auto_json json_t *tags = json_pack("[s]", name.has_tag ? name.tag : E2B_DEFAULT_TAG);

        int r = e2b_load_sandbox(call, &sandbox);
        if (r >= 0)
                r = tags_check(&call->caller, tags);
        if (r >= 0)
                r = template_capture(&call->caller, &call->sandbox, given ? name.name : NULL, tags,
                                     !json_is_false(field(call->body, "memory")), &template);
        if (r < 0)
                return r;

        json_object_set(template, "tag", json_array_get(tags, 0));
        return e2b_reply(call, render_snapshot(call, template));
}

int e2b_list_snapshots(Call *call) {
        const char *sandbox = http_query(call->http, "sandboxID"), *given = http_query(call->http, "name");
        E2bName name = e2b_split_name(given ? given : "");
        auto_page PageRows page = {};
        PageRequest request;

        if (sandbox && uuid_parse_compact(sandbox, &call->sandbox) < 0)
                return e2b_reply(call, json_array());

        int r = e2b_page_begin(call, &request);
        if (r >= 0)
                r = captured_templates_list(&call->caller, sandbox ? &call->sandbox : NULL,
                                            given ? name.name : NULL, name.has_tag ? name.tag : NULL,
                                            &request, &page);
        return r < 0 ? r : e2b_page_reply_rows(call, &page, render_snapshot);
}

/* A child that has failed gets an error of its own, and does not fail the call. */
static json_t *await_child(Call *call, const json_t *create) {
        Caller *caller = &call->caller;
        auto_sandbox Sandbox sandbox = {};
        auto_json json_t *connection = NULL;
        auto_operation Operation operation = {};
        Uuid child;

        int r = uuid_parse(field_text(create, "id"), &operation.id);
        if (r >= 0)
                r = sandbox_await_create(caller, &operation, &child);
        if (r >= 0)
                r = sandbox_load(caller, &child, &sandbox);
        if (r >= 0)
                r = e2b_render_connection(call, &sandbox, NULL, &connection);
        if (r >= 0)
                return json_pack("{sO}", "sandbox", connection);

        fault_ensure(&caller->fault, r);
        json_t *error = json_pack("{s{si ss}}", "error", "code", (int) fault_status(&caller->fault),
                                  "message", caller->fault.message);
        caller->fault = (Fault) {};
        return error;
}

int e2b_fork_sandbox(Call *call) {
        auto_sandbox Sandbox sandbox = {};
        auto_json json_t *creates = NULL, *children = json_array();
        Uuid operation;

        int r = e2b_load_sandbox(call, &sandbox);
        if (r < 0)
                return r;

        json_t *lifetime = json_pack("{ss}", "action", "delete");
        json_object_update(lifetime, sandbox.lifetime);
        json_object_set_new(lifetime, "seconds",
                            json_integer(field_int_or(call->body, "timeout", E2B_DEFAULT_TIMEOUT_SECONDS)));

        auto_spec SandboxSpec changes = {};
        changes.lifetime = spec_own(&changes, lifetime);
        r = sandbox_fork(&call->caller, &call->sandbox, (size_t) field_int_or(call->body, "count", 1),
                         &changes, NULL, &operation);
        if (r >= 0)
                r = group_load(&call->caller, &operation, &creates);
        if (r < 0)
                return r;

        for_each_item(create, creates)
                json_array_append_new(children, await_child(call, create));
        return e2b_reply(call, TAKE_PTR(children));
}
