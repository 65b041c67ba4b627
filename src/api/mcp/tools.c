/* tools.c: the table of tools, and the checks that come before each of them. */
#include "api/mcp/tools.h"

#include "api/router/id.h"
#include "api/router/schema.h"

#define DESCRIPTIONS "/usr/share/space/mcp-tools.json"

struct Tool {
        const char *name;
        Action action;
        ToolFunction *run;
};

static const Tool tools[] = {
        { "create_sandbox", ACTION_CHANGE_SANDBOXES, tool_create_sandbox },
        { "list_sandboxes", ACTION_READ_SANDBOXES, tool_list_sandboxes },
        { "run_command", ACTION_USE_GUEST, tool_run_command },
        { "read_file", ACTION_USE_GUEST, tool_read_file },
        { "write_file", ACTION_USE_GUEST, tool_write_file },
        { "list_files", ACTION_USE_GUEST, tool_list_files },
        { "expose_port", ACTION_USE_GUEST, tool_expose_port },
        { "checkpoint_sandbox", ACTION_CHANGE_SANDBOXES, tool_checkpoint_sandbox },
        { "rollback_sandbox", ACTION_CHANGE_SANDBOXES, tool_rollback_sandbox },
        { "fork_sandbox", ACTION_CHANGE_SANDBOXES, tool_fork_sandbox },
        { "delete_sandbox", ACTION_CHANGE_SANDBOXES, tool_delete_sandbox },
};

const json_t *tools_describe(void) {
        static json_t *loaded;

        if (loaded)
                return loaded;

        /* Not every client follows a $ref, so each tool gets a copy of the schema of sandbox_id. */
        loaded = json_load_file(DESCRIPTIONS, JSON_REJECT_DUPLICATES, NULL);
        for_each_item(tool, field(loaded, "tools"))
                json_object_update(field(field(field(tool, "inputSchema"), "properties"), "sandbox_id"),
                                   field(loaded, "sandbox_id"));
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

int tool_run(const Tool *tool, Call *call, json_t *arguments, json_t **ret) {
        auto_json json_t *checked = arguments ? json_incref(arguments) : json_object();
        Fault *fault = &call->caller.fault;

        text_set(call->trace.route.text, "/mcp#%s", tool->name);
        call->trace.changes = true;

        int r = schema_check_body(schema_of(tool), checked, fault);
        if (r >= 0 && field(checked, "sandbox_id"))
                r = id_parse("sbx_", field_text(checked, "sandbox_id"), "sandbox_id", &call->sandbox, fault);
        if (r >= 0)
                r = authorize(&call->caller.principal, tool->action, fault);
        if (r < 0)
                return r;

        invent_idempotency_key(&call->caller);
        return tool->run(call, checked, ret);
}
