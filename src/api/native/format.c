/* format.c: how the native API's credentials, parameters and bodies arrive, and how it words a fault. */
#include "api/native/format.h"

#include <strings.h>

#include "api/native/handlers.h"
#include "api/native/routes.h"
#include "api/router/schema.h"
#include "lib/service/guest/session.h"

#define PROCESS_ID_MAX 128
#define NAME_LENGTH_MAX 255
#define PUBLIC_BODY_MAX (4 * KIB)

static int refuse_unmatched(Call *call, const char *allowed) {
        const char *path = http_path(call->http), *method = http_method(call->http);
        Fault *fault = &call->caller.fault;

        if (!path)
                return fail(fault, FAULT_INVALID, "the path must not hold an escaped NUL or slash");
        if (allowed[0]) {
                http_add_header(call->http, "Allow", allowed);
                return fail(fault, FAULT_METHOD, "this path takes %s, not %.16s", allowed, method);
        }
        if (strstr(path, "/v1/sandboxes/") && strchr(strrchr(path, '/'), ':') && streq(method, "POST"))
                return fail(fault, FAULT_INVALID, "there is no action \"%.64s\"", strrchr(path, ':') + 1);
        return fail(fault, FAULT_NOT_FOUND, "there is no route %.16s %.200s; /openapi.json lists them",
                    method, path);
}

static int find_key(Call *call, const char **ret) {
        *ret = http_bearer_token(call->http);
        return *ret ? 0
                    : fail(&call->caller.fault, FAULT_UNAUTHORIZED,
                           "send an API key as \"Authorization: Bearer <key>\"");
}

static int take_parameter(Call *call, const char *name, const char *value) {
        static const char *const prefixes[][2] = {
                { "operation_id", "op_" },     { "key_id", "key_" },
                { "organization_id", "org_" }, { "credential_reference_id", "" },
                { "volume_id", "" },           { "job_id", "" },
                { "release_id", "" },          { "user_id", "usr_" },
                { "webhook_id", "wh_" },       { "node_id", "" },
        };
        Fault *fault = &call->caller.fault;

        if (streq(name, "session_id"))
                return id_parse(session_prefix_length(value) > 0
                                        ? FORMAT("%.*s", (int) session_prefix_length(value), value)
                                        : "proc_",
                                value, name, &call->id, fault);
        if (streq(name, "sandbox_id"))
                return id_parse("sbx_", value, name, &call->sandbox, fault);
        for (size_t i = 0; i < ELEMENTSOF(prefixes); i++)
                if (streq(name, prefixes[i][0]))
                        return id_parse(prefixes[i][1], value, name, &call->id, fault);

        size_t max = streq(name, "process_id") ? PROCESS_ID_MAX : NAME_LENGTH_MAX;
        text_make_printable(text_set(call->name, "%s", value));
        if (value[0] == '\0' || strlen(value) > max || !streq(value, call->name))
                return fail_field(fault, FAULT_INVALID, name, "%s must be 1 to %zu bytes of printable text",
                                  name, max);
        return 0;
}

static int take_parameters(Call *call, const PathMatch *match) {
        int r = 0;

        for (size_t i = 0; r >= 0 && i < match->count; i++)
                r = take_parameter(call, match->parameters[i].name, match->parameters[i].value);
        return r;
}

/* Below a proxy, a query parameter of that name may be meant for the guest. */
static bool has_query_token(const Call *call, const char *name) {
        const char *value = http_query(call->http, name);

        return call->route->flags & ROUTE_PROXIES ? startswith(value, ATTACH_TOKEN_PREFIX) : value;
}

static int authenticate_session(Call *call) {
        Name offered = attach_token_offered(call->http);
        const char *token = offered.text[0] ? offered.text : http_bearer_token(call->http);

        if (has_query_token(call, "token") || has_query_token(call, "access_token") ||
            has_query_token(call, "data_plane_token"))
                return fail(
                        &call->caller.fault, FAULT_INVALID,
                        "a token in the query would end up in logs; send it as \"Authorization: Bearer\"");
        if (!token && (call->route->flags & ROUTE_SOCKET) &&
            http_header_lists(call->http, "upgrade", "websocket"))
                return 0;
        return admit_to_session(call, token);
}

static bool is_json_type(const char *type) {
        size_t length = type ? strcspn(type, "; ") : 0;

        return (length == 16 && strncasecmp(type, "application/json", length) == 0) ||
               (length > 5 && strncasecmp(type + length - 5, "+json", 5) == 0);
}

/* A route that needs a credential but has no schema reads the body too, and ignores it. */
static int take_body(Call *call) {
        const Route *route = call->route;
        Fault *fault = &call->caller.fault;
        bool is_public = route_authentication(route) == AUTH_NONE;
        auto_buffer Buffer text = {};

        if ((route->flags & (ROUTE_UPLOADS | ROUTE_PROXIES | ROUTE_SOCKET)) || (is_public && !route->request))
                return 0;

        int r = request_read_body(&call->caller, call->http,
                                  route->flags & ROUTE_HOLDS_FILE ? FILE_BODY_MAX
                                  : is_public                     ? PUBLIC_BODY_MAX
                                                                  : BODY_MAX,
                                  &text);
        if (r < 0 || !route->request)
                return r;

        if (text.size == 0 && (route->flags & ROUTE_BODY_OPTIONAL))
                return schema_parse(route->request, "{}", 2, &call->body, fault);
        if (!is_json_type(http_header(call->http, "content-type")))
                return fail(fault, FAULT_MEDIA_TYPE, "send the body with \"Content-Type: application/json\"");
        return schema_parse(route->request, buffer_data(&text), text.size, &call->body, fault);
}

static const char *data_plane_code(const Fault *fault) {
        if (fault->kind == FAULT_NOT_READY)
                return "not_ready";
        return fault_status(fault) == 503 ? "service_unavailable" : fault_code(fault);
}

/* The routes that take a session's token are the data plane, whose errors have a shape of their own. */
static void finish(Call *call, int result) {
        Fault *fault = &call->caller.fault;

        if (http_has_answered(call->http))
                return;

        fault_ensure(fault, result < 0 ? result : -EPROTO);
        if (call->route && route_authentication(call->route) == AUTH_SESSION_TOKEN)
                call_reply_fault_with_body(
                        call, json_pack("{so}", "error", fault_to_json(fault, data_plane_code(fault))));
        else
                call_reply_fault(call);
}

const WireFormat native_format = {
        .name = "native",
        .tables = native_route_tables,
        .prefixes = (const char *const[]) { "/v1", "/api/v1", NULL },
        .admin_prefix = "/admin/api/v1",
        .refuse_unmatched = refuse_unmatched,
        .find_key = find_key,
        .take_parameters = take_parameters,
        .authenticate_token = { [AUTH_SESSION_TOKEN] = authenticate_session },
        .take_body = take_body,
        .finish = finish,
};
