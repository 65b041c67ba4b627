/* sandboxes.c: the tools that make, list, copy and delete sandboxes. A model does not poll, so each waits for
 * its operation to end. */
#include "api/mcp/tools.h"
#include "api/router/id.h"
#include "api/router/schema.h"
#include "lib/service/sandbox/checkpoints.h"
#include "lib/service/sandbox/create.h"
#include "lib/service/sandbox/listing.h"

#define OPERATION_TIMEOUT (10 * MINUTE)
#define SANDBOXES_LISTED_MAX 100

/* Also names the operation and its sandbox in the request's line of the journal. */
static int await_operation(Call *call, const Uuid *id, usec_t deadline, Operation *operation) {
        int r = operation_await(&call->caller, id, deadline, operation);
        if (r < 0)
                return r;

        call->sandbox = operation->sandbox;
        text_set(call->trace.operation, "op_%s", id->text);
        return 0;
}

/* The fault names the sandbox, since one whose create has failed is still there to be deleted. */
static int require_success(Call *call, const Operation *operation) {
        if (operation->state == OPERATION_SUCCEEDED)
                return 0;

        return fail(&call->caller.fault, FAULT_RUNTIME, "sbx_%s: %s", operation->sandbox.text,
                    operation_has_ended(operation)
                            ? operation->error_message ?: operation_state_name(operation->state)
                            : "the operation has not ended yet");
}

static int await_success(Call *call, const Uuid *id, Operation *operation) {
        int r = await_operation(call, id, after(OPERATION_TIMEOUT), operation);

        return r < 0 ? r : require_success(call, operation);
}

static json_t *render_state(const Uuid *sandbox, const char *state) {
        return json_pack("{so ss}", "sandbox_id", id_to_json("sbx_", sandbox->text), "state", state);
}

/* Gives the state in which the operation has left its sandbox. */
static int await_state(Call *call, const Uuid *id, json_t **ret) {
        auto_operation Operation operation = {};

        int r = await_success(call, id, &operation);
        if (r >= 0)
                *ret = render_state(&operation.sandbox, state_name(operation.result_state));
        return r;
}

/* NULL leaves the network policy to the template and the operator. */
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
                          json_pack("{ss so so*}", "template", field_text_or(arguments, "template", "seed"),
                                    "resources", json_pick(arguments, "vcpu", "memory_mib"), "network_policy",
                                    policy_for(arguments)));
}

int tool_create_sandbox(Call *call, const json_t *arguments, json_t **ret) {
        auto_json json_t *document = describe_sandbox(arguments);
        auto_operation Operation operation = {};
        auto_spec SandboxSpec spec = {};
        Caller *caller = &call->caller;
        Uuid id;

        /* That schema has the bounds of a specification's fields, which tools.json does not repeat. */
        int r = document ? schema_check_body(field(schemas(), "CreateSandbox"), document, &caller->fault)
                         : -ENOMEM;
        if (r >= 0)
                r = spec_decode(caller, document, &spec);
        if (r >= 0)
                r = sandbox_create(caller, &spec, NULL, &id);
        if (r >= 0)
                r = await_success(call, &id, &operation);
        if (r >= 0)
                *ret = json_pack("{so}", "sandbox_id", id_to_json("sbx_", operation.sandbox.text));
        return r;
}

int tool_list_sandboxes(Call *call, const json_t *, json_t **ret) {
        auto_json json_t *sandboxes = json_array();
        auto_sandbox Sandbox sandbox = {};
        auto_page PageRows page = {};

        int r = sandboxes_list(&call->caller,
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

int tool_checkpoint_sandbox(Call *call, const json_t *arguments, json_t **ret) {
        const char *label = field_text(arguments, "label");
        auto_operation Operation operation = {};
        Uuid id;

        int r = checkpoint_label_check(label, &call->caller.fault);
        if (r >= 0)
                r = checkpoint_create(&call->caller, &call->sandbox, CHECKPOINT_FULL, label, &id);
        if (r >= 0)
                r = await_success(call, &id, &operation);
        if (r >= 0)
                *ret = json_pack("{so}", "checkpoint", id_to_json(CHECKPOINT_PREFIX, id.text));
        return r;
}

int tool_rollback_sandbox(Call *call, const json_t *arguments, json_t **ret) {
        const char *checkpoint = checkpoint_reference(field_text(arguments, "checkpoint"));
        Uuid id;

        int r = sandbox_roll_back(&call->caller, &call->sandbox, checkpoint, true, &id);
        return r < 0 ? r : await_state(call, &id, ret);
}

int tool_delete_sandbox(Call *call, const json_t *, json_t **ret) {
        Uuid id;

        int r = sandbox_enqueue(&call->caller, &call->sandbox, VERB_DELETE, NULL, &id);
        return r < 0 ? r : await_state(call, &id, ret);
}

/* A child that has failed is listed too, since it must be deleted. */
static int await_children(Caller *caller, const Uuid *fork, usec_t deadline, json_t *children) {
        auto_operation Operation create = {};
        auto_json json_t *rows = NULL;
        Uuid id;

        int r = group_load(caller, fork, &rows);
        if (r < 0)
                return r;

        for_each_item(row, rows) {
                r = uuid_parse(field_text(row, "id"), &id);
                if (r >= 0)
                        r = operation_await(caller, &id, deadline, &create);
                if (r < 0)
                        return r;

                SandboxState state = create.state == OPERATION_SUCCEEDED ? create.result_state
                                     : operation_has_ended(&create)      ? STATE_FAILED
                                                                         : STATE_CREATING;
                if (json_array_append_new(children, render_state(&create.sandbox, state_name(state))) < 0)
                        return -ENOMEM;
        }
        return 0;
}

int tool_fork_sandbox(Call *call, const json_t *arguments, json_t **ret) {
        const SandboxSpec no_changes = { .kind = SANDBOX_NATIVE };
        size_t count = (size_t) field_int_or(arguments, "count", 1);
        auto_json json_t *children = json_array();
        auto_operation Operation operation = {};
        Uuid id;

        int r = sandbox_fork(&call->caller, &call->sandbox, count, &no_changes, NULL, &id);
        usec_t deadline = after(OPERATION_TIMEOUT);
        if (r >= 0)
                r = await_operation(call, &id, deadline, &operation);
        if (r >= 0)
                r = await_children(&call->caller, &id, deadline, children);
        if (r >= 0)
                r = require_success(call, &operation);
        if (r >= 0)
                *ret = json_pack("{sO}", "sandboxes", children);
        return r;
}
