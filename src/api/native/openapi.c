/* openapi.c: the OpenAPI documents, made from the route tables and the schemas. */
#include <ctype.h>

#include "api/native/format.h"
#include "api/native/handlers.h"
#include "api/native/routes.h"
#include "api/router/schema.h"
#include "lib/base/text.h"
#include "lib/base/version.h"

static json_t *reference(const char *name) {
        return json_pack("{ss+}", "$ref", SCHEMA_REF_PREFIX, name);
}

/* Consumes the schema. */
static json_t *content(const char *type, json_t *schema) {
        return json_pack("{s{so}}", type, "schema", schema);
}

static void add_parameter(json_t *list, const char *place, const char *name, bool required,
                          const char *type) {
        json_array_append_new(list, json_pack("{ss ss sb s{ss}}", "in", place, "name", name, "required",
                                              required, "schema", "type", type));
}

static json_t *describe_parameters(const Route *route) {
        json_t *list = json_array();
        PathMatch match;

        /* A template matches itself, which names its parameters. */
        path_match(route->path, route->path, &match);
        for (size_t i = 0; i < match.count; i++)
                add_parameter(list, "path", match.parameters[i].name, true, "string");

        if (route->flags & ROUTE_IDEMPOTENT)
                add_parameter(list, "header", "Idempotency-Key", true, "string");
        if ((route->flags & ROUTE_IDEMPOTENT) && route->status == 202)
                add_parameter(list, "header", "Prefer", false, "string");
        if (route->flags & ROUTE_PAGED) {
                add_parameter(list, "query", "limit", false, "integer");
                add_parameter(list, "query", "cursor", false, "string");
        }
        if (route->flags & ROUTE_REVERSES)
                add_parameter(list, "query", "newest_first", false, "boolean");
        if (route->flags & ROUTE_FILTERS_KIND)
                add_parameter(list, "query", "kind", false, "string");
        if (route->flags & ROUTE_QUERIES_PATH) {
                add_parameter(list, "query", "path", true, "string");
                add_parameter(list, "query", "format", false, "string");
                add_parameter(list, "query", "user", false, "string");
        }
        if ((route->flags & ROUTE_QUERIES_PATH) && (route->flags & ROUTE_UPLOADS))
                add_parameter(list, "query", "mode", false, "string");
        if (route->flags & ROUTE_QUERIES_AFTER)
                add_parameter(list, "query", "after", false, "integer");
        if (route->flags & ROUTE_QUERIES_PERIOD) {
                add_parameter(list, "query", "from", false, "string");
                add_parameter(list, "query", "to", false, "string");
                add_parameter(list, "query", "interval", false, "string");
        }
        if (route->flags & ROUTE_RESUMES)
                add_parameter(list, "header", "Last-Event-ID", false, "integer");
        return list;
}

static json_t *describe_responses(const Route *route) {
        json_t *success = json_object();

        if (route->flags & ROUTE_PAGED)
                success = json_merge(
                        success, content("application/json",
                                         json_pack("{ss s[ss] s{s{ss so} s{s[ss]}}}", "type", "object",
                                                   "required", "data", "next_cursor", "properties", "data",
                                                   "type", "array", "items", reference(route->response),
                                                   "next_cursor", "type", "string", "null")));
        else if (route->response)
                success = json_merge(success, content("application/json", reference(route->response)));
        if (route->flags & ROUTE_DOWNLOADS)
                success = json_merge(success, content("application/octet-stream", json_object()));
        if (route->text_type)
                success = json_merge(success, content(route->text_type, json_pack("{ss}", "type", "string")));
        if (route->flags & ROUTE_STREAMS)
                success = json_merge(success,
                                     content("text/event-stream", json_pack("{ss}", "type", "string")));

        return json_pack(
                "{s{ss so} s{ss so}}", FORMAT("%u", route->status), "description", "Success", "content",
                success, "default", "description", "An error", "content",
                content("application/json",
                        reference(route_authentication(route) == AUTH_SESSION_TOKEN ? "DataPlaneError"
                                                                                    : "Error")));
}

static json_t *describe_security(const Route *route) {
        const ActionRule *rule = action_rule(route->action);

        if (rule->authentication == AUTH_NONE)
                return json_array();
        if (rule->authentication == AUTH_SESSION_TOKEN)
                return json_pack("[{s[]}]", "attachToken");
        return json_pack("[{s[s*]}]", "apiKey", rule->scopes);
}

/* Only the full document has the admin prefix. Some generated clients let an operation's own servers override
 * the address that they are given. */
static json_t *describe_route(const Route *route, Tier document) {
        json_t *body = NULL, *servers = NULL;

        if (route->request)
                body = json_pack("{sb so}", "required", !(route->flags & ROUTE_BODY_OPTIONAL), "content",
                                 content("application/json", reference(route->request)));
        if (route->flags & ROUTE_UPLOADS)
                body = json_pack("{sb so}", "required", true, "content",
                                 content("application/octet-stream", json_object()));
        if (route->flags & ROUTE_AT_ROOT)
                servers = json_pack("[{ss}]", "url", "/");
        else if (action_rule(route->action)->needs_admin)
                servers = json_pack("[{ss}]", "url", native_format.admin_prefix);
        if (route->operator_action != ACTION_NONE && document == TIER_FULL)
                servers = json_pack("[{ss} {ss}]", "url", native_format.prefixes[0], "url",
                                    native_format.admin_prefix);

        /* clang-format off */
        return json_pack("{ss ss so so* so so* so}",
                "operationId", route->operation_id,
                "summary", route->summary,
                "security", describe_security(route),
                "servers", servers,
                "parameters", describe_parameters(route),
                "requestBody", body,
                "responses", describe_responses(route));
        /* clang-format on */
}

int handle_get_openapi(Call *call) {
        auto_json json_t *paths = json_object();

        for_each_route(route, native_route_tables) {
                if (!route->operation_id || route->tier > call->route->tier)
                        continue;

                char *method = FORMAT("%s", route->method);
                for (char *p = method; *p; p++)
                        *p = (char) tolower((unsigned char) *p);

                if (!field(paths, route->path))
                        json_object_set_new(paths, route->path, json_object());
                if (json_object_set_new(field(paths, route->path), method,
                                        describe_route(route, call->route->tier)) < 0)
                        return -ENOMEM;
        }

        /* clang-format off */
        return call_reply(call, json_pack("{ss s{ss ss ss} s[{ss}] sO s{sO s{s{ss ss} s{ss ss}}}}",
                "openapi", "3.1.0",
                "info",
                        "title", "SPACE node",
                        "version", release_version(),
                        "description", "In requests, null counts as left out, unknown fields are ignored, and "
                                       "lengths are in bytes of UTF-8.",
                "servers", "url", native_format.prefixes[0],
                "paths", paths,
                "components",
                        "schemas", schemas(),
                        "securitySchemes",
                                "apiKey", "type", "http", "scheme", "bearer",
                                "attachToken", "type", "http", "scheme", "bearer"));
        /* clang-format on */
}
