/* server.c: the methods of the Model Context Protocol, and its one route. */
#include "api/mcp/server.h"

#include <strings.h>

#include "api/mcp/exchange.h"
#include "api/mcp/offer.h"
#include "api/mcp/tools.h"
#include "api/router/audit.h"
#include "api/router/error.h"
#include "lib/service/activity/activity.h"

#define PATH "/mcp"
#define VALUES_MAX 4096

/* How long a client may keep a list of tools. It changes with the key's bounds, so no other key may use it.
 */
#define CACHE_TIME MINUTE

static json_t *describe_capabilities(void) {
        return json_pack("{s{s{}} sO}", "capabilities", "tools", "instructions",
                         field(tools_describe(), "instructions"));
}

static json_t *cacheable(json_t *result) {
        return json_merge(result, json_pack("{sI ss}", "ttlMs", (json_int_t) (CACHE_TIME / MSEC),
                                            "cacheScope", "private"));
}

/* The session is never stored or demanded. It only tells whose request a cancellation means. */
static json_t *initialize(Call *call, const json_t *parameters) {
        http_add_header(call->http, "Mcp-Session-Id", secret_new().text);
        return json_merge(json_pack("{ss so}", "protocolVersion",
                                    revision_negotiate(field_text(parameters, "protocolVersion")),
                                    "serverInfo", describe_server()),
                          describe_capabilities());
}

static json_t *discover(void) {
        return cacheable(json_merge(json_pack("{so}", "supportedVersions", revisions_list()),
                                    describe_capabilities()));
}

static json_t *list_tools(const Exchange *exchange) {
        Caller *caller = &exchange->call->caller;
        json_t *tools = NULL;

        int r = tools_offer(caller, &tools);
        if (r < 0) {
                fault_ensure(&caller->fault, r);
                return rpc_failure(RPC_INTERNAL_ERROR, caller->fault.message);
        }

        json_t *result = json_pack("{so}", "tools", tools);
        return rpc_success(exchange->is_modern ? cacheable(result) : result);
}

/* The router has counted the request once against the organization's rate, and will record only its last
 * call. So the calls of a batch are told apart here. */
static int begin_next_call(Call *call) {
        activity_record_request(&call->caller, &call->sandbox);
        call->caller.fault = (Fault) {};
        call->sandbox = (Uuid) {};
        call->trace.operation[0] = '\0';
        return request_count(&call->caller);
}

static json_t *call_tool(Message *message, const json_t *parameters) {
        const Tool *tool = tool_find(field_text(parameters, "name"));
        Exchange *exchange = message->exchange;
        Call *call = exchange->call;
        auto_json json_t *result = NULL;

        if (!tool)
                return rpc_failure(RPC_INVALID_PARAMS, "there is no such tool; tools/list names them");
        if (monotonic() >= exchange->deadline)
                return tool_overdue();

        ToolCall tool_call = { call, .arguments = field(parameters, "arguments"),
                               .workspace = { &call->caller, .deadline = exchange->deadline,
                                              .is_cancelled = message_is_cancelled, .userdata = message } };
        int r = exchange->tools_called++ > 0 ? begin_next_call(call) : 0;

        text_set(call->trace.route.text, PATH "#%s", tool->name);
        activity_describe(&call->caller, tool->name, tool->action, tool_call.arguments);
        if (r >= 0)
                r = tool_run(tool, &tool_call, &result);
        if (r >= 0 && !result)
                r = -ENOMEM;
        if (r < 0)
                fault_ensure(&call->caller.fault, r);
        else
                call->caller.fault = (Fault) {};

        audit_refused_create(&call->trace, &call->caller, tool->action, &call->sandbox);
        trace_inner_call(&call->trace, &call->caller, &call->sandbox);
        return r < 0 ? tool_failure(&call->caller.fault) : tool_success(TAKE_PTR(result));
}

static json_t *perform(Message *message) {
        const char *method = field_text(message->json, "method");
        const json_t *parameters = field(message->json, "params");
        const Exchange *exchange = message->exchange;

        if (streq(method, "tools/call"))
                return call_tool(message, parameters);
        if (streq(method, "tools/list"))
                return list_tools(exchange);
        if (streq(method, "server/discover") && exchange->is_modern)
                return rpc_success(discover());
        if (streq(method, "initialize") && !exchange->is_modern)
                return rpc_success(initialize(exchange->call, parameters));
        if (streq(method, "ping") && !exchange->is_modern)
                return rpc_success(json_object());
        return rpc_failure(RPC_METHOD_NOT_FOUND, "this server has only tools");
}

/* Gives the message its outcome if it is due one, and returns the HTTP status that goes with that. */
static int serve_message(Message *message, const McpHeaders *headers) {
        Exchange *exchange = message->exchange;

        auto_json json_t *outcome = message_check(message->json, headers);
        int status = outcome ? 400 : 200;

        if (!outcome && field_is(message->json, "method", "notifications/cancelled"))
                exchange_cancel(exchange, field(field(message->json, "params"), "requestId"));
        if (!outcome && message_wants_response(message->json)) {
                outcome = perform(message);
                if (!outcome)
                        return -ENOMEM;
        }

        if (exchange->is_modern && field_int(field(outcome, "error"), "code") == RPC_METHOD_NOT_FOUND)
                status = 404;

        /* The timer may have answered for it meanwhile. */
        if (!message->outcome)
                message->outcome = TAKE_PTR(outcome);
        return status;
}

/* The fault gives the request's line in the journal its error code. */
static void note_refusal(Call *call) {
        fault_set(&call->caller.fault, FAULT_INVALID, "the message breaks the protocol");
}

/* Consumes the failure. */
static int refuse_body(Call *call, json_t *failure) {
        auto_json json_t *response = rpc_response(NULL, failure);

        note_refusal(call);
        return response ? http_respond_within_budget(call->http, 400, response) : -ENOMEM;
}

static int serve_body(Call *call, json_t *body) {
        const McpHeaders headers = { http_header(call->http, "mcp-protocol-version"),
                                     http_header(call->http, "mcp-method"),
                                     http_header(call->http, "mcp-name") };
        auto_cleanup(exchange_done) Exchange exchange = {};

        json_t *failure = !body ? rpc_failure(RPC_PARSE_ERROR, "the body is not JSON of modest depth")
                          : json_is_array(body) ? batch_check(body, &headers)
                                                : NULL;
        if (failure)
                return refuse_body(call, failure);

        int r = exchange_begin(&exchange, call, body, message_is_modern(body, &headers));
        for (size_t i = 0; r >= 0 && i < exchange.count; i++)
                r = serve_message(&exchange.messages[i], &headers);
        if (r < 0)
                return r;

        unsigned status = exchange.is_batch ? 200 : (unsigned) r;
        if (status >= 400)
                note_refusal(call);
        return exchange_answer(&exchange, status);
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
                            "this server has no session to end and no stream to open; it takes POST");
        }

        int r = request_read_body(&call->caller, call->http, BODY_MAX, &text);
        if (r < 0)
                return r;
        if (!tools_describe())
                return -ENOENT;

        auto_json json_t *body = json_load_untrusted(buffer_data(&text), text.size, VALUES_MAX);
        return serve_body(call, body);
}

/* A fault before the message is read is reported over HTTP, since there is no ID to answer to. */
static void finish(Call *call, int result) {
        if (result < 0)
                fault_ensure(&call->caller.fault, result);
        if (result < 0 && !http_has_answered(call->http))
                call_reply_fault(call);
}

static Name label(const Route *) {
        return (Name) { PATH };
}

static int refuse_unmatched(Call *call, const char *) {
        return fail(&call->caller.fault, FAULT_NOT_FOUND, "the MCP server is at " PATH);
}

/* Any key may connect. Each tool has an action of its own, and its call is logged by itself. */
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
