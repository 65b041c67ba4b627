/* tools.c: the table of tools, and the checks that come before each of them. */
#include "api/mcp/tools.h"

#include "api/router/id.h"
#include "api/router/schema.h"
#include "lib/base/monitor.h"

#define DESCRIPTIONS "/usr/share/space/mcp-tools.json"

static const Tool tools[] = {
        { "create_sandbox", ACTION_CHANGE_SANDBOXES, tool_create_sandbox },
        { "list_sandboxes", ACTION_READ_SANDBOXES, tool_list_sandboxes },
        { "run_command", ACTION_USE_GUEST, tool_run_command },
        { "poll_command", ACTION_USE_GUEST, tool_poll_command },
        { "send_input", ACTION_USE_GUEST, tool_send_input },
        { "kill_command", ACTION_USE_GUEST, tool_kill_command },
        { "read_file", ACTION_USE_GUEST, tool_read_file },
        { "write_file", ACTION_USE_GUEST, tool_write_file },
        { "edit_file", ACTION_USE_GUEST, tool_edit_file },
        { "list_files", ACTION_USE_GUEST, tool_list_files },
        { "search_files", ACTION_USE_GUEST, tool_search_files },
        { "diff_files", ACTION_USE_GUEST, tool_diff_files },
        { "expose_port", ACTION_USE_GUEST, tool_expose_port },
        { "checkpoint_sandbox", ACTION_CHANGE_SANDBOXES, tool_checkpoint_sandbox },
        { "rollback_sandbox", ACTION_CHANGE_SANDBOXES, tool_rollback_sandbox },
        { "fork_sandbox", ACTION_CHANGE_SANDBOXES, tool_fork_sandbox },
        { "delete_sandbox", ACTION_CHANGE_SANDBOXES, tool_delete_sandbox },
};

/* Not every client follows a $ref. So an argument that several tools have is described once, and each of them
 * gets a copy of whatever it does not say itself. */
static void add_shared_schemas(json_t *properties, json_t *shared) {
        const char *name;
        json_t *schema;

        json_object_foreach(shared, name, schema)
                json_object_update_missing(field(properties, name), schema);
}

const json_t *tools_describe(void) {
        static json_t *loaded;
        IN_MONITOR;

        if (loaded)
                return loaded;

        loaded = json_load_file(DESCRIPTIONS, JSON_REJECT_DUPLICATES, NULL);
        for_each_item(tool, field(loaded, "tools"))
                add_shared_schemas(field(field(tool, "inputSchema"), "properties"), field(loaded, "shared"));
        return loaded;
}

const Tool *tool_find(const char *name) {
        for (size_t i = 0; i < ELEMENTSOF(tools); i++)
                if (streq(tools[i].name, name))
                        return &tools[i];
        return NULL;
}

static const json_t *schema_of(const Tool *tool) {
        for_each_item(description, field(tools_describe(), "tools"))
                if (field_is(description, "name", tool->name))
                        return field(description, "inputSchema");
        return NULL;
}

/* MCP has no idempotency keys, but a transaction that is sent twice must still take effect once. */
static void invent_idempotency_key(Caller *caller) {
        Secret key = secret_new();

        caller->is_idempotent = true;
        caller->idempotency_key = caller->request = sha256_hex(key.text, strlen(key.text));
}

int tool_run(const Tool *tool, ToolCall *tool_call, json_t **ret) {
        auto_json json_t *arguments =
                tool_call->arguments ? json_incref(tool_call->arguments) : json_object();
        Call *call = tool_call->call;
        Fault *fault = &call->caller.fault;

        int r = schema_check_body(schema_of(tool), arguments, fault);
        if (r >= 0 && field(arguments, "sandbox_id"))
                r = id_parse("sbx_", field_text(arguments, "sandbox_id"), "sandbox_id", &call->sandbox,
                             fault);
        if (r >= 0)
                r = authorize(&call->caller.principal, tool->action, fault);
        if (r >= 0)
                r = workspace_check(&tool_call->workspace);
        if (r < 0)
                return r;

        tool_call->arguments = arguments;
        tool_call->workspace.sandbox = call->sandbox;
        invent_idempotency_key(&call->caller);
        return tool->run(tool_call, ret);
}
