/* dispatch.c: takes a request through the checks that its route asks for, so that no handler can forget one.
 */
#include <strings.h>

#include "api/native/handlers.h"
#include "api/native/routes.h"
#include "api/router/audit.h"
#include "api/router/match.h"
#include "api/router/revocation.h"
#include "api/router/schema.h"
#include "lib/base/text.h"
#include "lib/service/guest/session.h"

#define PROCESS_ID_MAX 128
#define NAME_LENGTH_MAX 255
#define PUBLIC_BODY_MAX (4 * KIB)
#define ADMIN_PREFIX "/admin/api/v1"

static const char *strip_prefix(const Route *route, const char *path) {
        if (route->flags & ROUTE_AT_ROOT)
                return path;
        if (route->access == ACCESS_ADMIN ||
            ((route->flags & ROUTE_ALSO_SHARED) && startswith(path, ADMIN_PREFIX)))
                return startswith(path, ADMIN_PREFIX);

        const char *rest = startswith(path, "/v1");
        return rest ? rest : startswith(path, "/api/v1");
}

/* What follows the suffix is the guest's, and is not looked at. */
static bool find_proxy_route(Call *call, PathMatch *match) {
        const char *target = http_target(call->http), *suffix = strstr(target, PROXY_SUFFIX);

        if (!suffix || !strchr("/?", suffix[strlen(PROXY_SUFFIX)]))
                return false;

        const char *path = FORMAT("%.*s" PROXY_SUFFIX, (int) (suffix - target), target);
        for (const Route *route = routes; route->path; route++)
                if ((route->flags & ROUTE_PROXIES) && strip_prefix(route, path) &&
                    path_match(route->path, strip_prefix(route, path), match)) {
                        call->route = route;
                        return true;
                }
        return false;
}

static int find_route(Call *call, PathMatch *match) {
        const char *path = http_path(call->http), *method = http_method(call->http);
        Fault *fault = &call->caller.fault;
        char allowed[64] = "";

        if (find_proxy_route(call, match))
                return 0;
        if (!path)
                return fail(fault, FAULT_INVALID, "the path must not hold an escaped NUL or slash");

        for (const Route *route = routes; route->path; route++) {
                const char *rest = strip_prefix(route, path);
                if (!rest || (route->flags & ROUTE_PROXIES) || !path_match(route->path, rest, match))
                        continue;
                if (streq(route->method, method)) {
                        call->route = route;
                        return 0;
                }
                text_set(allowed, "%s", FORMAT("%s%s%s", allowed, allowed[0] ? ", " : "", route->method));
        }

        if (allowed[0]) {
                http_add_header(call->http, "Allow", allowed);
                return fail(fault, FAULT_METHOD, "this path takes %s, not %.16s", allowed, method);
        }
        if (strstr(path, "/v1/sandboxes/") && strchr(strrchr(path, '/'), ':') && streq(method, "POST"))
                return fail(fault, FAULT_INVALID, "there is no action \"%.64s\"", strrchr(path, ':') + 1);
        return fail(fault, FAULT_NOT_FOUND, "there is no route %.16s %.200s; /openapi.json lists them",
                    method, path);
}

static bool needs_admin(const Call *call) {
        return call->route->access == ACCESS_ADMIN || call->caller.manages_shared;
}

static const char *scopes_of(const Call *call) {
        return scopes_for_route(call->route->method, call->route->path, needs_admin(call));
}

/* Whoever has stolen a key can use up the organization's rate, and must not keep their access that way. */
static int count_request(Call *call) {
        static const Rate revocations = { .interval = 100 * MSEC, .burst = 100 };
        Caller *caller = &call->caller;

        int r = request_count(caller);
        if (r >= 0 || !(call->route->flags & ROUTE_REVOKES) ||
            rate_take(caller->principal.key.text, revocations, monotonic()) > 0)
                return r;

        caller->fault = (Fault) {};
        return 0;
}

static int authenticate_key(Call *call) {
        Caller *caller = &call->caller;

        const char *token = http_bearer_token(call->http);
        if (!token)
                return fail(&caller->fault, FAULT_UNAUTHORIZED,
                            "send an API key as \"Authorization: Bearer <key>\"");

        int r = request_authenticate(caller, token);
        if (r >= 0)
                http_admit(call->http, organization_of(caller));
        if (r == -ENOLINK && (call->route->flags & ROUTE_WITHOUT_DATABASE))
                return 0;
        if (r >= 0 && needs_admin(call) && !caller->principal.is_admin)
                return fail(&caller->fault, FAULT_FORBIDDEN, "this route needs an admin key");

        /* An operator must be able to lift the limit of their own organization. */
        if (r >= 0 && !needs_admin(call))
                r = count_request(call);
        return r < 0 ? r : scopes_require(&caller->principal.scopes, scopes_of(call), &caller->fault);
}

/* Below a proxy, such a query may be meant for the guest. */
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

static bool is_json_type(const char *type) {
        size_t length = type ? strcspn(type, "; ") : 0;

        return (length == 16 && strncasecmp(type, "application/json", length) == 0) ||
               (length > 5 && strncasecmp(type + length - 5, "+json", 5) == 0);
}

/* A route without a schema reads its body too, and ignores it. */
static int take_body(Call *call) {
        const Route *route = call->route;
        Fault *fault = &call->caller.fault;
        auto_buffer Buffer text = {};

        int r = request_read_body(&call->caller, call->http,
                                  route->flags & ROUTE_HOLDS_FILE  ? FILE_BODY_MAX
                                  : route->access == ACCESS_PUBLIC ? PUBLIC_BODY_MAX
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

static int take_idempotency_key(Call *call) {
        const Route *route = call->route;

        return request_take_key(&call->caller, call->http,
                                json_pack("[sss*]", route->method, route->path,
                                          route->flags & ROUTE_ON_FILES ? call->sandbox.text : NULL),
                                json_pack("[ssO?s*]", call->sandbox.text, call->id.text, call->body,
                                          call->name[0] ? call->name : NULL));
}

static bool is_audited(const Call *call) {
        return audit_wants(&call->caller) &&
               ((call->route->flags & ROUTE_AUDITED) ||
                (call->caller.principal.is_admin && streq(scopes_of(call), "admin:write")));
}

static int serve(Call *call) {
        WATCH_FOR_REVOCATION(&call->caller, call->http);
        PathMatch match;

        if (http_stalled(call->http))
                return fail(&call->caller.fault, FAULT_STALLED,
                            "the request's headers did not arrive in time");

        int r = find_route(call, &match);
        if (r < 0)
                return r;

        const Route *route = call->route;
        call->trace.route = route->path;
        call->trace.changes = !streq(route->method, "GET") && !(route->flags & ROUTE_PROXIES) &&
                              !strstr(route->path, "/files:");
        call->caller.manages_shared =
                (route->flags & ROUTE_ALSO_SHARED) && startswith(http_path(call->http), ADMIN_PREFIX);
        if (needs_admin(call) && !call->listener->has_admin_routes)
                return fail(&call->caller.fault, FAULT_FORBIDDEN,
                            "the admin API answers only on the node's management address");
        if (route->access == ACCESS_KEY || route->access == ACCESS_ADMIN)
                r = authenticate_key(call);
        for (size_t i = 0; r >= 0 && i < match.count; i++)
                r = take_parameter(call, match.parameters[i].name, match.parameters[i].value);
        if (r >= 0 && route->access == ACCESS_SESSION)
                r = authenticate_session(call);
        if (r >= 0 && (route->access != ACCESS_PUBLIC || route->request) &&
            !(route->flags & (ROUTE_UPLOADS | ROUTE_PROXIES | ROUTE_SOCKET)))
                r = take_body(call);
        if (r >= 0 && (route->flags & ROUTE_IDEMPOTENT))
                r = take_idempotency_key(call);

        /* A promotion is the cure for a database that takes no writes, so it goes on without its record. */
        if (is_audited(call) &&
            audit_begin(&call->trace, &call->caller, route->operation_id, call->body) < 0) {
                if (r < 0 || !(route->flags & ROUTE_WITHOUT_DATABASE))
                        return FAULTED;
                call->caller.fault = (Fault) {};
        }
        return r < 0 ? r : route->handler(call);
}

void native_dispatch(HttpRequest *request, const Listener *listener) {
        Call call = { .caller.service = listener->service,
                      .http = request,
                      .listener = listener,
                      .trace = trace_begin(request, "native") };

        int r = serve(&call);
        if (!http_has_answered(request)) {
                fault_ensure(&call.caller.fault, r < 0 ? r : -EPROTO);
                call_reply_fault(&call);
        }
        audit_end(&call.trace, &call.caller);
        trace_end(&call.trace, &call.caller, &call.sandbox);
        json_decref(call.body);
        json_decref(call.session);
}

int native_invoke(Call *call, const char *operation_id, json_t *body, json_t **ret_reply) {
        auto_json json_t *owned = body;
        Caller *caller = &call->caller;

        for (call->route = routes; !streq(call->route->operation_id, operation_id);)
                call->route++;

        int r = owned ? scopes_require(&caller->principal.scopes, scopes_of(call), &caller->fault) : -ENOMEM;
        if (r >= 0 && call->route->request)
                r = schema_check_body(field(schemas(), call->route->request), owned, &caller->fault);
        if (r < 0)
                return r;

        /* For a transaction that is sent twice. */
        Secret key = secret_new();
        caller->is_idempotent = true;
        caller->idempotency_key = caller->request = sha256_hex(key.text, strlen(key.text));

        call->body = owned;
        call->ret_reply = ret_reply;
        r = call->route->handler(call);
        call->body = NULL;
        call->ret_reply = NULL;
        return r;
}
