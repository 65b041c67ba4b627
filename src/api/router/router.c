/* router.c: the steps that every request to an API goes through, so that no handler can forget one.
 *
 * They are: find the route, authenticate the caller, authorize the route's action, check the parameters, the
 * body and the idempotency key, write the audit record, run the handler, and see that the request is in its
 * sandbox's activity record. A key is checked before anything else that the request says, so a caller without
 * one learns nothing and makes the node hold nothing. A token is checked after the parameters, because they
 * name the object that it must open.
 *
 * Whatever differs between the APIs is in their WireFormat. */
#include "api/router/router.h"

#include "api/router/activity.h"
#include "api/router/audit.h"
#include "api/router/revocation.h"
#include "lib/service/account/oversight.h"
#include "lib/service/sandbox/sandboxes.h"
#include "lib/task/offload.h"

/* For each key, while its organization is over its rate of requests. */
static const Rate revocation_rate = { .interval = 100 * MSEC, .burst = 100 };

static bool find_route(const WireFormat *format, const HttpRequest *http, RouteMatch *ret) {
        RequestLine line = { .method = http_method(http),
                             .target = http_target(http),
                             .path = http_path(http) };

        return route_find(format, &line, ret);
}

bool router_has_route(const WireFormat *format, const HttpRequest *http) {
        RouteMatch match;

        return find_route(format, http, &match);
}

/* Requests with a token are left out, since they are a sandbox's traffic and not changes to the node. */
static bool is_logged_change(const Route *route) {
        Authentication authentication = route_authentication(route);

        return !streq(route->method, "GET") && !(route->flags & ROUTE_UNLOGGED) &&
               (authentication == AUTH_KEY || authentication == AUTH_NONE);
}

static int count_request(Caller *caller, const ActionRule *rule) {
        /* An operator must be able to lift the limit of their own organization. */
        if (rule->needs_admin)
                return 0;

        /* Whoever has stolen a key can use up the organization's rate, and must not keep their access that
         * way. */
        int r = request_count(caller);
        if (r >= 0 || !rule->revokes_access ||
            rate_take(caller->principal.key.text, revocation_rate, monotonic()) > 0)
                return r;

        caller->fault = (Fault) {};
        return 0;
}

static int check_key(const WireFormat *format, Call *call, Action action) {
        Caller *caller = &call->caller;
        const char *key = NULL;

        int r = format->find_key(call, &key);
        if (r < 0)
                return r;

        r = request_authenticate(caller, key);
        if (r == -ENOLINK && (call->route->flags & ROUTE_WITHOUT_DATABASE))
                return 0;
        if (r < 0)
                return r;

        http_admit(call->http, organization_of(caller));
        r = count_request(caller, action_rule(action));
        return r < 0 ? r : authorize(&caller->principal, action, &caller->fault);
}

static int check_token(const WireFormat *format, Call *call, Action action) {
        Authentication authentication = action_rule(action)->authentication;
        Caller *caller = &call->caller;

        int r = authentication == AUTH_NONE ? 0 : format->authenticate_token[authentication](call);
        if (caller_is_known(caller))
                http_admit(call->http, organization_of(caller));
        return r < 0 ? r : authorize(&caller->principal, action, &caller->fault);
}

/* Whoever has a dump of the database could test guesses at a password against a hash that included it. */
static json_t *without_logins(json_t *body) {
        json_t *copy = json_copy(body), *batch = json_copy(field(body, "sandboxes"));

        json_object_del(copy, "image_login");
        for (size_t i = 0; i < json_array_size(batch); i++) {
                json_t *create = json_copy(json_array_get(batch, i));

                json_object_del(create, "image_login");
                json_array_set_new(batch, i, create);
        }
        if (batch)
                json_object_set_new(copy, "sandboxes", batch);
        return copy;
}

/* The hashes of these two arrays are stored, so what goes into them must stay as it is. */
static int take_idempotency_key(Call *call) {
        const Route *route = call->route;
        json_t *scope = json_pack("[sss*]", route->method, route->path,
                                  route->flags & ROUTE_ON_FILES ? call->sandbox.text : NULL);
        json_t *request = json_pack("[sso?s*]", call->sandbox.text, call->id.text, without_logins(call->body),
                                    call->name[0] ? call->name : NULL);

        return request_take_key(&call->caller, call->http, scope, request);
}

static int check_request(const WireFormat *format, Call *call, const RouteMatch *match) {
        bool takes_key = action_rule(match->action)->authentication == AUTH_KEY;

        int r = takes_key ? check_key(format, call, match->action) : 0;
        if (r >= 0 && format->take_parameters)
                r = format->take_parameters(call, &match->parameters);
        if (r >= 0 && !takes_key)
                r = check_token(format, call, match->action);
        if (r >= 0 && format->take_body)
                r = format->take_body(call);
        if (r >= 0 && (call->route->flags & ROUTE_IDEMPOTENT))
                r = take_idempotency_key(call);
        return r;
}

/* A request that the checks have refused is recorded too. Returns their result, unless the record fails. */
static int audit_request(Call *call, Action action, int result) {
        Caller *caller = &call->caller;

        if (!audit_wants(caller, action) ||
            audit_begin(&call->trace, caller, call->route->operation_id, call->body) >= 0)
                return result;
        if (result < 0 || !(call->route->flags & ROUTE_WITHOUT_DATABASE))
                return FAULTED;

        /* A promotion is the cure for a database that takes no writes, so it goes on without its record. */
        caller->fault = (Fault) {};
        return 0;
}

/* The service layer keeps each caller to their own sandboxes. This second check means that a handler which
 * forgets to ask it still shows a bounded key nothing of a colleague's. */
static int check_ownership(Call *call) {
        if (!call->caller.principal.is_bounded || !call->sandbox.text[0])
                return 0;
        return sandbox_require_record(&call->caller, &call->sandbox);
}

static int serve(const WireFormat *format, Call *call, RouteMatch *match) {
        Caller *caller = &call->caller;
        WATCH_FOR_REVOCATION(caller, call->http);

        if (http_stalled(call->http))
                return fail(&caller->fault, FAULT_STALLED, "the request's headers did not arrive in time");
        if (!find_route(format, call->http, match))
                return format->refuse_unmatched(call, match->allowed);

        call->route = match->route;
        call->trace.route = route_label(format, match->route);
        call->trace.changes = is_logged_change(match->route);
        caller->manages_shared = match->action != match->route->action;
        if (action_rule(match->action)->needs_admin && !call->listener->has_admin_routes)
                return fail(&caller->fault, FAULT_FORBIDDEN,
                            "the admin API answers only on the node's management address");

        int r = check_request(format, call, match);
        route_describe_activity(call, match);
        r = audit_request(call, match->action, r);
        if (r >= 0 && format->before_handler)
                r = format->before_handler(call);
        if (r >= 0 && caller->manages_shared && call->sandbox.text[0])
                r = oversight_enter_sandbox(caller, &call->sandbox);
        if (r >= 0)
                r = check_ownership(call);
        return r < 0 ? r : call->route->handler(call);
}

void router_serve(const WireFormat *format, HttpRequest *http, const Listener *listener,
                  const PortAddress *address) {
        Call call = { .caller.service = listener->service,
                      .http = http,
                      .listener = listener,
                      .address = address,
                      .trace = trace_begin(http, format->name) };
        RouteMatch match = {};

        call.activity = (ActivityRequest) { .api = format->name, .id = call.trace.id };
        call.caller.activity = &call.activity;
        int r = serve(format, &call, &match);
        format->finish(&call, r);

        route_record_activity(&call, &match);
        audit_end(&call.trace, &call.caller);
        trace_end(&call.trace, &call.caller, &call.sandbox);
        activity_request_done(&call.activity);
        offload_json_decref(call.body);
        session_done(&call.session);
        buffer_done(&call.input);
}
