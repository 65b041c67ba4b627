/* server.c: the JSON-RPC messages of the Model Context Protocol, and its one route. */
#include "api/mcp/server.h"

#include <strings.h>

#include "api/mcp/tools.h"
#include "api/router/error.h"
#include "lib/base/version.h"

#define PATH "/mcp"
#define VALUES_MAX 4096

enum {
        PARSE_ERROR = -32700,
        INVALID_REQUEST = -32600,
        METHOD_NOT_FOUND = -32601,
        INVALID_PARAMS = -32602,
};

static const char *const versions[] = { "2025-11-25", "2025-06-18", "2025-03-26", NULL };

/* These give the members of a response beside its version and its ID. */
static json_t *failure(int code, const char *message) {
        return json_pack("{s{si ss}}", "error", "code", code, "message", message);
}

static json_t *success(json_t *result) {
        return json_pack("{so}", "result", result);
}

static json_t *initialize(const json_t *parameters) {
        const char *wanted = field_text(parameters, "protocolVersion");

        return success(json_pack("{ss s{s{}} s{ss ss} sO}", "protocolVersion",
                                 str_in_list(wanted, versions) ? wanted : versions[0], "capabilities",
                                 "tools", "serverInfo", "name", "space-node", "version", release_version(),
                                 "instructions", field(tools_describe(), "instructions")));
}

/* What a tool could not do is a result too, so that the model gets to read why. */
static json_t *call_tool(Call *call, const json_t *parameters) {
        const Tool *tool = tool_find(field_text(parameters, "name"));
        auto_json json_t *result = NULL;
        Fault *fault = &call->caller.fault;

        if (!tool)
                return failure(INVALID_PARAMS, "there is no such tool; tools/list names them");

        int r = tool_run(tool, call, field(parameters, "arguments"), &result);
        auto_free char *text = r < 0 ? NULL : json_dumps(result, JSON_COMPACT);
        if (text)
                return success(json_pack("{s[{ss ss}] sO sb}", "content", "type", "text", "text", text,
                                         "structuredContent", result, "isError", false));

        fault_ensure(fault, r < 0 ? r : -ENOMEM);
        return success(json_pack("{s[{ss ss+}] sb}", "content", "type", "text", "text",
                                 FORMAT("%s: ", fault_code(fault)), fault->message, "isError", true));
}

static json_t *perform(Call *call, const char *method, const json_t *parameters) {
        if (streq(method, "initialize"))
                return initialize(parameters);
        if (streq(method, "ping"))
                return success(json_object());
        if (streq(method, "tools/list"))
                return success(json_pick(tools_describe(), "tools"));
        if (streq(method, "tools/call"))
                return call_tool(call, parameters);
        return failure(METHOD_NOT_FOUND, "this server has only tools");
}

static int respond(Call *call, unsigned status, json_t *id, json_t *members) {
        auto_json json_t *response = json_merge(json_pack("{ss sO?}", "jsonrpc", "2.0", "id", id), members);

        return response ? http_respond_within_budget(call->http, status, response) : -ENOMEM;
}

static int answer(Call *call, const json_t *message) {
        const char *method = field_text(message, "method"),
                   *version = http_header(call->http, "mcp-protocol-version");
        json_t *id = field(message, "id");

        if (!message)
                return respond(call, 400, NULL,
                               failure(PARSE_ERROR, "the body is not a JSON object of modest depth"));
        if (!field_is(message, "jsonrpc", "2.0") || (id && !json_is_string(id) && !json_is_integer(id)))
                return respond(call, 400, NULL,
                               failure(INVALID_REQUEST, "send one JSON-RPC 2.0 message, and no batch"));
        if (version && !str_in_list(version, versions) && !streq(method, "initialize"))
                return respond(call, 400, id,
                               failure(INVALID_REQUEST,
                                       FORMAT("the newest MCP version of this server is %s", versions[0])));
        if (id && method)
                return respond(call, 200, id, perform(call, method, field(message, "params")));

        http_respond_text(call->http, 202, "text/plain", &(Buffer) {});
        return 0;
}

static bool is_from_another_site(const HttpRequest *http) {
        const char *origin = http_header(http, "origin"), *host = origin ? strstr(origin, "://") : NULL;

        return origin && (!host || strcasecmp(host + strlen("://"), request_host(http)) != 0);
}

static int find_key(Call *call, const char **ret) {
        Fault *fault = &call->caller.fault;

        /* The protocol demands this check, against DNS rebinding. */
        if (is_from_another_site(call->http))
                return fail(fault, FAULT_FORBIDDEN, "a page of another origin may not call this");

        *ret = http_bearer_token(call->http) ?: http_header(call->http, "x-api-key");
        return *ret ? 0
                    : fail(fault, FAULT_UNAUTHORIZED, "send an API key as \"Authorization: Bearer <key>\"");
}

static int handle_message(Call *call) {
        auto_buffer Buffer text = {};

        if (!streq(http_method(call->http), "POST")) {
                http_add_header(call->http, "Allow", "POST");
                return fail(&call->caller.fault, FAULT_METHOD,
                            "this server keeps no session and no stream; it takes POST");
        }

        int r = request_read_body(&call->caller, call->http, BODY_MAX, &text);
        if (r < 0)
                return r;
        if (!tools_describe())
                return -ENOENT;

        auto_json json_t *message = json_load_untrusted(buffer_data(&text), text.size, VALUES_MAX);
        return answer(call, message);
}

/* A fault before the message is read is reported over HTTP, since there is no ID to answer to. */
static void finish(Call *call, int result) {
        if (result < 0) {
                fault_ensure(&call->caller.fault, result);
                call_reply_fault(call);
        }
}

static Name label(const Route *) {
        return (Name) { PATH };
}

static int refuse_unmatched(Call *call, const char *) {
        return fail(&call->caller.fault, FAULT_NOT_FOUND, "the MCP server is at " PATH);
}

/* Any key may connect. Each tool has an action of its own, and decides whether its call is logged. */
static RouteTable routes = {
        ROUTE("POST", PATH, ACTION_READ_BASICS, handle_message, .flags = ROUTE_ANY_METHOD | ROUTE_UNLOGGED),
        ROUTE("POST", PATH "/", ACTION_READ_BASICS, handle_message,
              .flags = ROUTE_ANY_METHOD | ROUTE_UNLOGGED),
        NULL,
};

const WireFormat mcp_format = {
        .name = "mcp",
        .tables = (const Route *const *const[]) { routes, NULL },
        .label = label,
        .refuse_unmatched = refuse_unmatched,
        .find_key = find_key,
        .finish = finish,
};
