/* dispatch.c: takes a request through the checks that its route asks for, so that no handler can forget one.
 */
#include <strings.h>

#include "api/native/match.h"
#include "api/native/routes.h"
#include "api/schema.h"
#include "api/session.h"
#include "lib/base/text.h"
#include "lib/store/key.h"

#define IDEMPOTENCY_KEY_MAX 1024
#define PROCESS_ID_MAX 128

static void choose_request_id(Call *call) {
        const char *given = http_header(call->http, "x-request-id");
        if (!given)
                given = http_header(call->http, "x-correlation-id");

        if (text_is_made_of(given, LETTERS DIGITS "._:-", 1, 128))
                text_set(call->request_id, "%s", given);
        else {
                Uuid id = uuid_new();
                text_set(call->request_id, "req_%s", id.text);
        }
        http_add_header(call->http, "x-request-id", call->request_id);
}

static const char *strip_prefix(const Route *route, const char *path) {
        if (route->flags & ROUTE_AT_ROOT)
                return path;
        if (route->access == ACCESS_ADMIN)
                return startswith(path, "/admin/api/v1");

        const char *rest = startswith(path, "/v1");
        return rest ? rest : startswith(path, "/api/v1");
}

static int find_route(Call *call, PathMatch *match) {
        const char *path = http_path(call->http), *method = http_method(call->http);
        Fault *fault = &call->caller.fault;
        char allowed[64] = "";

        if (!path)
                return fail(fault, FAULT_INVALID, "the path must not hold an escaped NUL or slash");

        for (const Route *route = routes; route->path; route++) {
                const char *rest = strip_prefix(route, path);
                if (!rest || !path_match(route->path, rest, match))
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

static int authenticate_key(Call *call) {
        Caller *caller = &call->caller;
        auto_json json_t *key = NULL;

        const char *token = http_bearer_token(call->http);
        if (!token)
                return fail(&caller->fault, FAULT_UNAUTHORIZED,
                            "send an API key as \"Authorization: Bearer <key>\"");

        int r = key_find(caller->api->db, token, &key);
        if (r <= 0)
                return r < 0 ? r
                             : fail(&caller->fault, FAULT_UNAUTHORIZED, "the API key is unknown or revoked");

        caller->is_admin = field_is(key, "role", "admin");
        if (call->route->access == ACCESS_ADMIN && !caller->is_admin)
                return fail(&caller->fault, FAULT_FORBIDDEN, "this route needs an admin key");

        r = uuid_parse(field_text(key, "id"), &caller->key);
        return r < 0 ? r : uuid_parse(field_text(key, "organization_id"), &caller->organization);
}

static int authenticate_session(Call *call) {
        if (http_query(call->http, "token") || http_query(call->http, "access_token") ||
            http_query(call->http, "data_plane_token"))
                return fail(
                        &call->caller.fault, FAULT_INVALID,
                        "a token in the query would end up in logs; send it as \"Authorization: Bearer\"");

        return session_authenticate(&call->caller, &call->id, http_bearer_token(call->http), &call->session);
}

static int take_parameter(Call *call, const char *name, const char *value) {
        static const char *const prefixes[][2] = {
                { "operation_id", "op_" },     { "session_id", "proc_" },         { "key_id", "key_" },
                { "organization_id", "org_" }, { "credential_reference_id", "" },
        };
        Fault *fault = &call->caller.fault;

        if (streq(name, "sandbox_id"))
                return id_parse("sbx_", value, name, &call->sandbox, fault);
        for (size_t i = 0; i < ELEMENTSOF(prefixes); i++)
                if (streq(name, prefixes[i][0]))
                        return id_parse(prefixes[i][1], value, name, &call->id, fault);

        size_t max = streq(name, "process_id") ? PROCESS_ID_MAX : sizeof(call->name) - 1;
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
        Fault *fault = &call->caller.fault;
        auto_buffer Buffer text = {};

        int r = http_read_body(call->http, BODY_MAX, &text);
        if (r == -EMSGSIZE)
                return fail(fault, FAULT_TOO_LARGE, "the body is larger than %zu bytes", BODY_MAX);
        if (r == -ENOBUFS)
                return fail(fault, FAULT_UNAVAILABLE, "the node is receiving too much at once; try again");
        if (r < 0)
                return fail(fault, FAULT_STALLED, "the request's body did not arrive in time");

        if (!call->route->request)
                return 0;
        if (!is_json_type(http_header(call->http, "content-type")))
                return fail(fault, FAULT_MEDIA_TYPE, "send the body with \"Content-Type: application/json\"");
        return schema_parse(call->route->request, buffer_data(&text), text.size, &call->body, fault);
}

/* Consumes the value. */
static int hash_json(json_t *value, Digest *ret) {
        auto_json json_t *owned = value;
        auto_free char *text = json_dumps(owned, JSON_COMPACT | JSON_SORT_KEYS);
        if (!text)
                return -ENOMEM;

        *ret = sha256_hex(text, strlen(text));
        return 0;
}

static int take_idempotency_key(Call *call) {
        const char *key = http_header(call->http, "idempotency-key");
        Caller *caller = &call->caller;
        size_t length = 0;

        while (key && ((key[length] >= ' ' && key[length] <= '~') || key[length] == '\t'))
                length++;
        if (length == 0 || length > IDEMPOTENCY_KEY_MAX || key[length] != '\0')
                return fail_field(
                        &caller->fault, FAULT_INVALID, "Idempotency-Key",
                        "this route needs an Idempotency-Key header of 1 to %d printable ASCII bytes, "
                        "such as a new UUID",
                        IDEMPOTENCY_KEY_MAX);

        caller->is_idempotent = true;
        int r = hash_json(json_pack("[sss]", call->route->method, call->route->path, key),
                          &caller->idempotency_key);
        return r < 0 ? r
                     : hash_json(json_pack("[ssO?]", call->sandbox.text, call->id.text, call->body),
                                 &caller->request);
}

static int serve(Call *call, const Listener *listener) {
        PathMatch match;

        if (http_stalled(call->http))
                return fail(&call->caller.fault, FAULT_STALLED,
                            "the request's headers did not arrive in time");

        int r = find_route(call, &match);
        if (r < 0)
                return r;

        const Route *route = call->route;
        if (route->access == ACCESS_ADMIN && !listener->has_admin_routes)
                return fail(&call->caller.fault, FAULT_FORBIDDEN,
                            "the admin API answers only on the node's management address");
        if (route->access == ACCESS_KEY || route->access == ACCESS_ADMIN)
                r = authenticate_key(call);
        for (size_t i = 0; r >= 0 && i < match.count; i++)
                r = take_parameter(call, match.parameters[i].name, match.parameters[i].value);
        if (r >= 0 && route->access == ACCESS_SESSION)
                r = authenticate_session(call);
        if (r >= 0 && route->access != ACCESS_PUBLIC && !(route->flags & ROUTE_UPLOADS))
                r = take_body(call);
        if (r >= 0 && (route->flags & ROUTE_IDEMPOTENT))
                r = take_idempotency_key(call);
        return r < 0 ? r : route->handler(call);
}

void dispatch(HttpRequest *request, void *userdata) {
        const Listener *listener = userdata;
        Call call = { .caller.api = listener->api, .http = request };

        choose_request_id(&call);
        int r = serve(&call, listener);
        if (!http_has_answered(request)) {
                fault_ensure(&call.caller.fault, r < 0 ? r : -EPROTO);
                call_reply_fault(&call);
        }
        json_decref(call.body);
        json_decref(call.session);
}
