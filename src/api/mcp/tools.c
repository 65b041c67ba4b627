/* tools.c: see tools.h. Those here are each a call of the native API, with its reply cut down. */
#include "api/mcp/tools.h"

#include <limits.h>

#include "api/native/format.h"
#include "api/router/schema.h"

#define DESCRIPTIONS "/usr/share/space/mcp-tools.json"
#define ENTRIES_MAX 200

struct Tool {
        const char *name;
        int (*run)(Call *call, const json_t *arguments, json_t **ret);
        const char *route; /* For the journal and the metrics. */
};

static int require_success(Call *call, const json_t *handle) {
        const json_t *operation = field(handle, "operation");

        return field_is(operation, "state", "succeeded")
                       ? 0
                       : fail(&call->caller.fault, FAULT_RUNTIME, "%s: %s", field_text(handle, "sandbox_id"),
                              field_text_or(operation, "progress_message",
                                            "the operation has not ended yet"));
}

/* Consumes the body. */
static int operate(Call *call, const char *operation_id, json_t *body, json_t **ret_handle) {
        int r = native_invoke(call, operation_id, body, ret_handle);

        return r < 0 ? r : require_success(call, *ret_handle);
}

/* NULL leaves it to the template and the operator. */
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

static int create_sandbox(Call *call, const json_t *arguments, json_t **ret) {
        auto_json json_t *handle = NULL;

        int r = operate(
                call, "createSandbox",
                json_merge(json_pick(arguments, "name", "idle_timeout"),
                           json_pack("{ss so so*}", "template", field_text_or(arguments, "template", "seed"),
                                     "resources", json_pick(arguments, "vcpu", "memory_mib"),
                                     "network_policy", policy_for(arguments))),
                &handle);
        *ret = json_pick(handle, "sandbox_id");
        return r;
}

static int list_sandboxes(Call *call, const json_t *, json_t **ret) {
        auto_json json_t *page = NULL;

        int r = native_invoke(call, "listSandboxes", json_object(), &page);
        *ret = json_pack("{s[] sb}", "sandboxes", "truncated", field(page, "next_cursor") != NULL);
        for_each_item(sandbox, field(page, "data"))
                json_array_append_new(field(*ret, "sandboxes"),
                                      json_merge(json_pack("{sO}", "sandbox_id", field(sandbox, "id")),
                                                 json_pick(sandbox, "name", "state", "template")));
        return r;
}

static int write_file(Call *call, const json_t *arguments, json_t **ret) {
        const char *content = field_text(arguments, "content");
        auto_buffer Buffer data = {};

        int r = base64_encode(content, strlen(content), &data);
        return r < 0 ? r
                     : native_invoke(call, "writeFile",
                                     json_pack("{sO ss% sb}", "path", field(arguments, "path"), "data_base64",
                                               buffer_data(&data), data.size, "parents", true),
                                     ret);
}

static int list_files(Call *call, const json_t *arguments, json_t **ret) {
        auto_json json_t *listing = NULL;

        int r = native_invoke(call, "listFiles",
                              json_pack("{ss}", "path", field_text_or(arguments, "path", ".")), &listing);
        const json_t *entries = field(listing, "entries");

        *ret = json_pack("{s[] sb}", "entries", "truncated", json_array_size(entries) > ENTRIES_MAX);
        for (size_t i = 0; i < MIN(json_array_size(entries), ENTRIES_MAX); i++) {
                const json_t *entry = json_array_get(entries, i);
                const char *name = field_text(entry, "name");

                json_array_append_new(
                        field(*ret, "entries"),
                        json_merge(json_pack("{so}", "name", json_text_lossy(name, strnlen(name, NAME_MAX))),
                                   json_pick(entry, "file_type", "size_bytes")));
        }
        return r;
}

static int expose_port(Call *call, const json_t *arguments, json_t **ret) {
        auto_json json_t *reply = NULL;

        text_set(call->name, "%d", (int) field_int(arguments, "port"));
        int r = native_invoke(
                call, "openPort",
                json_pack("{ss}", "visibility", field_bool(arguments, "public") ? "public" : "private"),
                &reply);
        const json_t *exposure = field(reply, "exposure");

        *ret = json_pack("{sO* sO*}", "url", field(exposure, "host_url") ?: field(exposure, "path_url"),
                         "token", field(exposure, "token"));
        return r;
}

static int checkpoint_sandbox(Call *call, const json_t *arguments, json_t **ret) {
        auto_json json_t *handle = NULL;

        int r = operate(call, "checkpointSandbox", json_pick(arguments, "label"), &handle);
        *ret = json_pack("{sO*}", "checkpoint", field(handle, "snapshot_id"));
        return r;
}

/* For an operation that makes nothing. */
static int change(Call *call, const char *operation_id, json_t *body, json_t **ret) {
        auto_json json_t *handle = NULL;

        int r = operate(call, operation_id, body, &handle);
        *ret = json_pick(field(field(handle, "operation"), "result"), "sandbox_id", "state");
        return r;
}

static int rollback_sandbox(Call *call, const json_t *arguments, json_t **ret) {
        return change(
                call, "rollbackSandbox",
                json_pack("{sO sb}", "snapshot_name", field(arguments, "checkpoint"), "auto_restart", true),
                ret);
}

static int delete_sandbox(Call *call, const json_t *, json_t **ret) {
        return change(call, "deleteSandbox", json_object(), ret);
}

/* A child that has failed is listed too, since it must be deleted. */
static int fork_sandbox(Call *call, const json_t *arguments, json_t **ret) {
        auto_json json_t *handle = NULL;

        int r = operate(call, "forkSandbox", json_pick(arguments, "count"), &handle);
        *ret = json_pack("{s[]}", "sandboxes");
        for_each_item(child, field(handle, "results"))
                json_array_append_new(
                        field(*ret, "sandboxes"),
                        json_pack("{sO ss}", "sandbox_id", field(child, "sandbox_id"), "state",
                                  field_text_or(field(field(child, "operation"), "result"), "state",
                                                field(child, "operation") ? "failed" : "creating")));
        return r;
}

#define TOOL(name, function) { name, function, "/mcp#" name }

static const Tool tools[] = {
        TOOL("create_sandbox", create_sandbox),
        TOOL("list_sandboxes", list_sandboxes),
        TOOL("run_command", tool_run_command),
        TOOL("read_file", tool_read_file),
        TOOL("write_file", write_file),
        TOOL("list_files", list_files),
        TOOL("expose_port", expose_port),
        TOOL("checkpoint_sandbox", checkpoint_sandbox),
        TOOL("rollback_sandbox", rollback_sandbox),
        TOOL("fork_sandbox", fork_sandbox),
        TOOL("delete_sandbox", delete_sandbox),
};

const json_t *tools_describe(void) {
        static json_t *loaded;

        if (loaded)
                return loaded;

        /* Not every client follows a $ref. */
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

int tool_run(const Tool *tool, Call *call, json_t *arguments, json_t **ret) {
        auto_json json_t *checked = arguments ? json_incref(arguments) : json_object();
        Fault *fault = &call->caller.fault;

        text_set(call->trace.route.text, "%s", tool->route);
        call->trace.changes = true;

        int r = schema_check_body(schema_of(tool), checked, fault);
        if (r >= 0 && field(checked, "sandbox_id"))
                r = id_parse("sbx_", field_text(checked, "sandbox_id"), "sandbox_id", &call->sandbox, fault);
        return r < 0 ? r : tool->run(call, checked, ret);
}
