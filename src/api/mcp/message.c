/* message.c: builds responses, and checks a message against its revision of the protocol. */
#include "api/mcp/message.h"

#include "lib/base/encoding.h"
#include "lib/base/text.h"
#include "lib/base/version.h"

#define MODERN_REVISION "2026-07-28"
/* It is the only one with batches. It has no header for its version, so a request without one is of it. */
#define BATCHING_REVISION "2025-03-26"

#define VERSION_KEY "io.modelcontextprotocol/protocolVersion"
#define CAPABILITIES_KEY "io.modelcontextprotocol/clientCapabilities"

static const char *const legacy_revisions[] = { "2025-11-25", "2025-06-18", BATCHING_REVISION, NULL };

json_t *rpc_failure(RpcErrorCode code, const char *message) {
        return json_pack("{s{si ss}}", "error", "code", code, "message", message);
}

json_t *rpc_success(json_t *result) {
        return json_pack("{so}", "result", result);
}

json_t *rpc_response(const json_t *id, json_t *outcome) {
        return json_merge(json_pack("{ss sO?}", "jsonrpc", "2.0", "id", id), outcome);
}

json_t *message_id(const json_t *message) {
        json_t *id = field(message, "id");

        return json_is_string(id) || json_is_integer(id) ? id : NULL;
}

bool message_wants_response(const json_t *message) {
        return message_id(message) && field_text(message, "method");
}

json_t *describe_server(void) {
        return json_pack("{ss ss}", "name", "space-node", "version", release_version());
}

json_t *revisions_list(void) {
        json_t *list = json_pack("[s]", MODERN_REVISION);

        for (const char *const *revision = legacy_revisions; *revision; revision++)
                json_array_append_new(list, json_string(*revision));
        return list;
}

const char *revision_negotiate(const char *wanted) {
        return str_in_list(wanted, legacy_revisions) ? wanted : legacy_revisions[0];
}

static const json_t *meta_of(const json_t *message) {
        return field(field(message, "params"), "_meta");
}

bool message_is_modern(const json_t *message, const McpHeaders *headers) {
        const char *version = field_text(meta_of(message), VERSION_KEY);

        if (version && !str_in_list(version, legacy_revisions))
                return true;
        return headers->version && !str_in_list(headers->version, legacy_revisions) &&
               !field_is(message, "method", "initialize");
}

json_t *batch_check(const json_t *batch, const McpHeaders *headers) {
        if (headers->version && !streq(headers->version, BATCHING_REVISION))
                return rpc_failure(RPC_INVALID_REQUEST,
                                   "only the revision " BATCHING_REVISION " has batches");
        if (json_array_size(batch) == 0 || json_array_size(batch) > BATCH_MAX)
                return rpc_failure(RPC_INVALID_REQUEST,
                                   FORMAT("a batch must have 1 to %d messages", BATCH_MAX));

        for_each_item(message, batch)
                if (field_is(message, "method", "initialize") || message_is_modern(message, headers))
                        return rpc_failure(
                                RPC_INVALID_REQUEST,
                                "neither initialize nor a request of a later revision can be in a batch");
        return NULL;
}

static json_t *refuse_version(const char *version) {
        json_t *failure =
                rpc_failure(RPC_UNSUPPORTED_VERSION, "this server does not have that revision of MCP");

        json_object_set_new(field(failure, "error"), "data",
                            json_pack("{so so}", "supported", revisions_list(), "requested",
                                      json_text_lossy(version, strnlen(version, sizeof(Name)))));
        return failure;
}

/* A client may wrap the header's value as =?base64?...?= */
static bool name_matches(const char *header, const char *name) {
        const char *encoded = startswith(header, "=?base64?");
        size_t length = encoded ? strlen(encoded) : 0;
        auto_buffer Buffer decoded = {};

        if (length < 2 || !streq(encoded + length - 2, "?="))
                return streq(header, name);
        return base64_decode(encoded, length - 2, &decoded) >= 0 && decoded.size == strlen(name) &&
               memcmp(buffer_data(&decoded), name, decoded.size) == 0;
}

static json_t *refuse_header(const char *name) {
        return rpc_failure(RPC_HEADER_MISMATCH,
                           FORMAT("the header %s is missing, or differs from the body", name));
}

static json_t *check_modern_request(const json_t *message, const McpHeaders *headers) {
        const char *version = field_text(meta_of(message), VERSION_KEY),
                   *method = field_text(message, "method"),
                   *tool = streq(method, "tools/call") ? field_text(field(message, "params"), "name") : NULL;

        if (version && !streq(version, headers->version))
                return refuse_header("MCP-Protocol-Version");
        if (!streq(headers->version, MODERN_REVISION))
                return refuse_version(headers->version);
        if (!version || !json_is_object(field(meta_of(message), CAPABILITIES_KEY)))
                return rpc_failure(RPC_INVALID_PARAMS,
                                   "params._meta must have " VERSION_KEY " and " CAPABILITIES_KEY);
        if (!streq(method, headers->method))
                return refuse_header("Mcp-Method");
        return tool && !name_matches(headers->name, tool) ? refuse_header("Mcp-Name") : NULL;
}

json_t *message_check(const json_t *message, const McpHeaders *headers) {
        bool is_response = json_object_get(message, "result") || json_object_get(message, "error");

        if (!field_is(message, "jsonrpc", "2.0") || (!field_text(message, "method") && !is_response) ||
            (field(message, "id") && !message_id(message)))
                return rpc_failure(RPC_INVALID_REQUEST, "that is no JSON-RPC 2.0 message");
        if (!message_is_modern(message, headers))
                return NULL;
        if (message_wants_response(message))
                return check_modern_request(message, headers);
        return headers->version && !streq(headers->version, MODERN_REVISION)
                       ? refuse_version(headers->version)
                       : NULL;
}
