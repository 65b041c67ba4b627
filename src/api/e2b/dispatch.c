/* dispatch.c: takes a request through the checks that its route asks for. */
#include "api/e2b/connect.h"
#include "api/e2b/envd/envd.h"
#include "api/e2b/handlers.h"
#include "api/e2b/target.h"
#include "api/router/audit.h"
#include "api/router/revocation.h"
#include "api/router/schema.h"
#include "lib/base/text.h"

static const Route *find_route(Call *call) {
        bool is_guests_name = call->address && call->address->routing != ROUTED_BY_HEADERS;

        for (const Route *route = e2b_routes; route->path; route++)
                if (streq(route->method, http_method(call->http)) &&
                    (!is_guests_name || route->access == ACCESS_GUEST) &&
                    e2b_target_matches(call, route->path, http_target(call->http)))
                        return route;
        return NULL;
}

static int authenticate_key(Call *call) {
        const char *key = http_header(call->http, "x-api-key");
        Caller *caller = &call->caller;

        if (!key)
                key = http_bearer_token(call->http);
        if (!key)
                return fail(&caller->fault, FAULT_UNAUTHORIZED, "send an API key as X-API-Key");

        int r = request_authenticate(caller, key);
        if (r >= 0)
                r = request_count(caller);
        return r < 0 ? r
                     : scopes_require(&caller->principal.scopes,
                                      scopes_for_route(call->route->method, call->route->path, false),
                                      &caller->fault);
}

static int take_body(Call *call) {
        const Route *route = call->route;
        auto_buffer Buffer text = {};

        if (route->wire == WIRE_RAW || route->wire == WIRE_DUPLEX)
                return 0;

        int r = route->wire == WIRE_JSON ? 0 : connect_check_codec(call);
        if (r >= 0)
                r = request_read_body(&call->caller, call->http,
                                      route->wire == WIRE_UNARY ? CONNECT_MESSAGE_MAX : BODY_MAX,
                                      route->wire == WIRE_STREAM ? &call->input : &text);
        if (r < 0 || !route->request)
                return r;

        if (route->wire == WIRE_STREAM) {
                r = connect_take_message(call);
                return r == 0 ? fail(&call->caller.fault, FAULT_INVALID, "the body is not a whole envelope")
                              : MIN(r, 0);
        }
        return schema_parse(route->request, text.size > 0 ? buffer_data(&text) : "{}",
                            text.size > 0 ? text.size : 2, &call->body, &call->caller.fault);
}

static int (*const authenticators[])(Call *call) = {
        [ACCESS_KEY] = authenticate_key,
        [ACCESS_GUEST] = envd_authenticate,
        [ACCESS_VOLUME] = e2b_authenticate_volume,
        [ACCESS_UPLOAD] = e2b_authenticate_upload,
};

static int serve(Call *call, Trace *trace) {
        const Route *route = call->route;
        Caller *caller = &call->caller;
        WATCH_FOR_REVOCATION(caller, call->http);

        if (!route)
                return fail(&call->caller.fault, FAULT_UNSUPPORTED,
                            "this node does not have %.16s %.*s of the E2B API", http_method(call->http),
                            (int) MIN(strcspn(http_target(call->http), "?"), 200), http_target(call->http));

        int r = authenticators[route->access](call);
        if (caller_is_known(caller))
                http_admit(call->http, organization_of(caller));
        if (r >= 0)
                r = take_body(call);
        if (e2b_audited_as(route) && audit_wants(caller) &&
            audit_begin(trace, caller, e2b_audited_as(route), call->body) < 0)
                return FAULTED;
        if (r >= 0 && strchr(route->path, '#') && uuid_parse_compact(call->name, &call->sandbox) < 0)
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such sandbox");
        return r < 0 ? r : route->handler(call);
}

static bool is_for_this_api(const Call *call) {
        const char *agent = http_header(call->http, "user-agent");

        if (call->route || (call->address && call->address->routing != ROUTED_BY_HEADERS))
                return true;
        return !startswith(http_target(call->http), "/v1/") &&
               (http_header(call->http, "x-api-key") || http_header(call->http, "x-access-token") ||
                startswith(agent, "e2b-"));
}

bool e2b_dispatch(HttpRequest *http, const Listener *listener, const PortAddress *address) {
        Call call = {
                .caller.service = listener->service, .http = http, .listener = listener, .address = address
        };

        call.route = find_route(&call);
        if (!is_for_this_api(&call))
                return false;

        Trace trace = trace_begin(http, "e2b");
        if (call.route) {
                trace.route = call.route->path;
                trace.changes = call.route->access == ACCESS_KEY && !streq(call.route->method, "GET");
        }

        int r = serve(&call, &trace);
        if (call.route && call.route->access == ACCESS_GUEST)
                envd_finish(&call, r);
        else if (!http_has_answered(http))
                e2b_reply_fault(http, &call.caller.fault, r);

        audit_end(&trace, &call.caller);
        trace_end(&trace, &call.caller, &call.sandbox);
        json_decref(call.body);
        buffer_done(&call.input);
        return true;
}
