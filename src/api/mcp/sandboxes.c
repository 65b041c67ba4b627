/* sandboxes.c: the tools that make, list, copy, expose and delete sandboxes. A model does not poll, so each
 * waits for its operation to end. One that outlasts the call goes on, and the next call on its sandbox waits
 * for it. */
#include "api/mcp/tools.h"
#include "api/proxy/ports.h"
#include "api/router/id.h"
#include "api/router/schema.h"
#include "lib/service/sandbox/checkpoints.h"
#include "lib/service/sandbox/create.h"
#include "lib/service/sandbox/listing.h"

#define SANDBOXES_LISTED_MAX 100

/* Fails if the operation has failed, and not if it is still under way at the deadline. The fault names the
 * sandbox, since one whose create has failed is still there to be deleted. */
static int await_operation(const ToolCall *tool, const Uuid *id, Operation *operation) {
        Call *call = tool->call;

        int r = operation_await(&call->caller, id, tool->workspace.deadline, operation);
        if (r < 0)
                return r;

        /* These are for the call's line in the journal. */
        call->sandbox = operation->sandbox;
        text_set(call->trace.operation, "op_%s", id->text);

        if (operation->state == OPERATION_SUCCEEDED || !operation_has_ended(operation))
                return 0;
        return fail(&call->caller.fault, FAULT_RUNTIME, "sbx_%s: %s", operation->sandbox.text,
                    operation->error_message ?: operation_state_name(operation->state));
}

/* Consumes the result, and marks it if its operation has not ended. */
static json_t *mark_unfinished(json_t *result, const Operation *operation) {
        return operation_has_ended(operation) ? result
                                              : json_merge(result, json_pack("{sb}", "in_progress", true));
}

/* Gives the state in which the operation has left its sandbox. */
static json_t *render_state(const Operation *operation) {
        const char *state = operation->state == OPERATION_SUCCEEDED ? state_name(operation->result_state)
                            : operation_has_ended(operation)        ? state_name(STATE_FAILED)
                                                                    : NULL;

        return mark_unfinished(json_pack("{so ss*}", "sandbox_id",
                                         id_to_json("sbx_", operation->sandbox.text), "state", state),
                               operation);
}

static int await_state(const ToolCall *tool, const Uuid *id, json_t **ret) {
        auto_operation Operation operation = {};

        int r = await_operation(tool, id, &operation);
        if (r >= 0)
                *ret = render_state(&operation);
        return r;
}

/* NULL leaves the network policy to the key's bounds, the template and the operator. */
static json_t *policy_for(const json_t *arguments) {
        if (!field(arguments, "allow_domains") && !field(arguments, "profiles"))
                return NULL;

        json_t *allowed = json_array();
        for_each_text(domain, field(arguments, "allow_domains"))
                json_array_append_new(
                        allowed, json_pack("{ss}", domain[0] == '*' ? "wildcard_domain" : "domain", domain));
        return json_pack("{s{ss so} sO*}", "egress", "default_action", "deny", "allow", allowed, "profiles",
                         field(arguments, "profiles"));
}

/* The document that spec_decode() takes. */
static json_t *describe_sandbox(const json_t *arguments) {
        return json_merge(json_pick(arguments, "name", "idle_timeout"),
                          json_pack("{ss so so*}", "template",
                                    field_text_or(arguments, "template", DEFAULT_TEMPLATE), "resources",
                                    json_pick(arguments, "vcpu", "memory_mib"), "network_policy",
                                    policy_for(arguments)));
}

int tool_create_sandbox(const ToolCall *tool, json_t **ret) {
        auto_json json_t *document = describe_sandbox(tool->arguments);
        auto_operation Operation operation = {};
        auto_spec SandboxSpec spec = {};
        Caller *caller = tool->workspace.caller;

        /* That schema has the bounds of a specification's fields, which tools.json does not repeat. */
        int r = document ? schema_check_body(field(schemas(), "CreateSandbox"), document, &caller->fault)
                         : -ENOMEM;
        if (r >= 0)
                r = spec_decode(caller, document, &spec);
        if (r >= 0)
                r = sandbox_create(caller, &spec, NULL, &operation);
        if (r >= 0)
                r = await_operation(tool, &operation.id, &operation);
        if (r >= 0)
                *ret = mark_unfinished(
                        json_pack("{so}", "sandbox_id", id_to_json("sbx_", operation.sandbox.text)),
                        &operation);
        return r;
}

int tool_list_sandboxes(const ToolCall *tool, json_t **ret) {
        auto_json json_t *sandboxes = json_array();
        auto_sandbox Sandbox sandbox = {};
        auto_page PageRows page = {};

        int r = sandboxes_list(tool->workspace.caller,
                               &(PageRequest) { .order = BY_ID, .limit = SANDBOXES_LISTED_MAX }, &page);
        if (r < 0)
                return r;

        for_each_item(row, page.rows) {
                r = sandbox_decode(row, &sandbox);
                if (r < 0)
                        return r;
                json_array_append_new(sandboxes, json_pack("{so ss? ss ss}", "sandbox_id",
                                                           id_to_json("sbx_", sandbox.id.text), "name",
                                                           sandbox.name, "state", state_name(sandbox.state),
                                                           "template", sandbox.template));
        }
        *ret = json_pack("{sO sb}", "sandboxes", sandboxes, "truncated", page.has_more);
        return 0;
}

int tool_checkpoint_sandbox(const ToolCall *tool, json_t **ret) {
        const char *label = field_text(tool->arguments, "label");
        auto_operation Operation operation = {};
        Uuid id;

        int r = checkpoint_label_check(label, &tool->workspace.caller->fault);
        if (r >= 0)
                r = checkpoint_create(tool->workspace.caller, &tool->workspace.sandbox, CHECKPOINT_FULL,
                                      label, &id);
        if (r >= 0)
                r = await_operation(tool, &id, &operation);
        if (r >= 0)
                *ret = mark_unfinished(
                        json_pack("{so}", "checkpoint", id_to_json(CHECKPOINT_PREFIX, id.text)), &operation);
        return r;
}

int tool_rollback_sandbox(const ToolCall *tool, json_t **ret) {
        const char *checkpoint = checkpoint_reference(field_text(tool->arguments, "checkpoint"));
        Uuid id;

        int r = sandbox_roll_back(tool->workspace.caller, &tool->workspace.sandbox, checkpoint, true, &id);
        return r < 0 ? r : await_state(tool, &id, ret);
}

int tool_delete_sandbox(const ToolCall *tool, json_t **ret) {
        Uuid id;

        int r = sandbox_enqueue(tool->workspace.caller, &tool->workspace.sandbox, VERB_DELETE, NULL, &id);
        return r < 0 ? r : await_state(tool, &id, ret);
}

/* A child that has failed is listed too, since it must be deleted. */
static int add_child(const Operation *create, void *children) {
        return json_array_append_new(children, render_state(create)) < 0 ? -ENOMEM : 0;
}

int tool_fork_sandbox(const ToolCall *tool, json_t **ret) {
        const SandboxSpec no_changes = { .kind = SANDBOX_NATIVE };
        size_t count = (size_t) field_int_or(tool->arguments, "count", 1);
        const Workspace *workspace = &tool->workspace;
        auto_json json_t *children = json_array();
        auto_operation Operation operation = {};
        Uuid id;

        int r = sandbox_fork(workspace->caller, &workspace->sandbox, count, &no_changes, NULL, &id);
        if (r >= 0)
                r = await_operation(tool, &id, &operation);
        if (r >= 0)
                r = group_await(workspace->caller, &id, workspace->deadline, add_child, children);
        if (r >= 0)
                *ret = json_pack("{sO}", "sandboxes", children);
        return r;
}

int tool_expose_port(const ToolCall *tool, json_t **ret) {
        int port = (int) field_int(tool->arguments, "port");
        PortChange change = { .port = port,
                              .opens = true,
                              .is_public = field_bool(tool->arguments, "public") };
        auto_json json_t *row = NULL;

        int r = port_change(tool->workspace.caller, &tool->workspace.sandbox, change, &row);
        if (r >= 0)
                *ret = json_pack("{so sO*}", "url",
                                 port_host_url(tool->call, port) ?: port_path_url(tool->call, port), "token",
                                 field(row, "token"));
        return r;
}
