/* activity.c: describes a request to the activity record by its route, its path and its body. */
#include "api/router/activity.h"

#include <limits.h>

#include "api/router/audit.h"

#define SANDBOX_PARAMETER "sandbox_id"

static void add_argument(json_t *arguments, const char *name, const char *value) {
        int64_t port;

        if (streq(name, "port") && parse_decimal(value, UINT16_MAX, &port) >= 0)
                json_object_set_new(arguments, name, json_integer(port));
        else if (value)
                json_object_set_new(arguments, name, json_text_lossy(value, strnlen(value, PATH_MAX)));
}

void route_describe_activity(Call *call, const RouteMatch *match) {
        const PathMatch *path = &match->parameters;
        const Route *route = match->route;
        auto_json json_t *arguments = json_is_object(call->body) ? json_copy(call->body) : json_object();

        for (size_t i = 0; i < path->count; i++)
                add_argument(arguments, path->parameters[i].name, path->parameters[i].value);

        /* A transfer names its file in the query. Below a proxy, the query is the guest's. */
        if (!(route->flags & ROUTE_PROXIES))
                add_argument(arguments, "path", http_query(call->http, "path"));

        activity_describe(&call->caller, route->operation_id ?: FORMAT("%s %s", route->method, route->path),
                          match->action, arguments);
        call->activity.only_reads |= streq(route->method, "GET");
}

Uuid route_sandbox(const RouteMatch *match) {
        const PathMatch *path = &match->parameters;
        Uuid id = {};

        for (size_t i = 0; i < path->count; i++)
                if (streq(path->parameters[i].name, SANDBOX_PARAMETER) &&
                    uuid_parse(startswith(path->parameters[i].value, "sbx_"), &id) < 0)
                        (void) uuid_parse_compact(path->parameters[i].value, &id);
        return id;
}

/* A request can be refused before its parameters are taken, so the path is asked too. */
void route_record_activity(Call *call, const RouteMatch *match) {
        Uuid sandbox = call->sandbox.text[0] ? call->sandbox
                       : call->session.row   ? call->session.sandbox
                                             : route_sandbox(match);

        if (!match->route)
                return;

        activity_record_request(&call->caller, &sandbox);
        audit_refused_create(&call->trace, &call->caller, match->action, &sandbox);
}
