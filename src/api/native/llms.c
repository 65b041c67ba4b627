/* llms.c: /llms.txt, the page from which a language model learns this node's API. Its list of routes is made
 * from the route tables, and has those of the public OpenAPI document. */
#include "api/native/format.h"
#include "api/native/handlers.h"
#include "api/native/routes.h"
#include "lib/base/version.h"

#define INTRODUCTION                                                                                          \
        "# SPACE node\n"                                                                                      \
        "\n"                                                                                                  \
        "> Release %1$s of a service that runs commands in sandboxes. Each sandbox is a Linux microVM that "  \
        "can be suspended, forked and rolled back.\n"                                                         \
        "\n"                                                                                                  \
        "Send an API key as `Authorization: Bearer KEY`, and bodies as JSON. An error has a `code`, a "       \
        "`message` that names its cause, and `retryable`. A request that needs an `Idempotency-Key` takes "   \
        "effect once for each key. A 202 gives an operation, which is done when its `state` is "              \
        "`succeeded`. Output comes as server-sent events, in base64. This creates a sandbox, runs a "         \
        "command and deletes the sandbox:\n"                                                                  \
        "\n"                                                                                                  \
        "```sh\n"                                                                                             \
        "api() { curl -sS -H \"Authorization: Bearer $SPACE_API_TOKEN\" -H 'Content-Type: application/json' " \
        "-H \"Idempotency-Key: $(cat /proc/sys/kernel/random/uuid)\" \"$@\"; }\n"                             \
        "id=$(api %2$s/v1/sandboxes -d '{\"template\": \"seed\"}' | jq -r .sandbox_id)\n"                     \
        "api %2$s/v1/sandboxes/$id/commands -H 'Accept: text/event-stream' "                                  \
        "-d '{\"command\": [\"uname\"]}'\n"                                                                   \
        "api %2$s/v1/sandboxes/$id -X DELETE\n"                                                               \
        "```\n"                                                                                               \
        "\n"                                                                                                  \
        "The routes are:\n"                                                                                   \
        "\n"

#define LINKS                                                                                                \
        "\n"                                                                                                 \
        "## Reference\n"                                                                                     \
        "\n"                                                                                                 \
        "- [Core OpenAPI document](%1$s/openapi-m1.json): Sandboxes, commands and processes\n"               \
        "- [OpenAPI document](%1$s/openapi.json): Every route above, with its fields\n"                      \
        "- [Full OpenAPI document](%1$s/openapi-full.json): Also the admin routes. It needs a key\n"         \
        "\n"                                                                                                 \
        "## Other APIs\n"                                                                                    \
        "\n"                                                                                                 \
        "- [MCP](%1$s/mcp): The sandboxes as tools, over streamable HTTP, with the same key\n"               \
        "- [E2B](%1$s/e2b/api): The API URL for E2B's SDKs. Their sandbox URL is %1$s\n"

static int append_route(Buffer *text, const Route *route) {
        const ActionRule *rule = action_rule(route->action);
        const char *prefix = route->flags & ROUTE_AT_ROOT ? ""
                             : rule->needs_admin          ? native_format.admin_prefix
                                                          : native_format.prefixes[0];

        return buffer_printf(text, "- `%s %s%s`: %s.%s%s\n", route->method, prefix, route->path,
                             route->summary,
                             route->flags & ROUTE_IDEMPOTENT ? " Needs an Idempotency-Key." : "",
                             rule->authentication == AUTH_SESSION_TOKEN
                                     ? " Takes the session's attach token in place of the key."
                                     : "");
}

int handle_get_llms_text(Call *call) {
        const char *origin =
                FORMAT("%s://%s", call->listener->is_tls ? "https" : "http", request_host(call->http));
        auto_buffer Buffer text = {};

        int r = buffer_printf(&text, INTRODUCTION, release_version(), origin);
        for_each_route(route, native_route_tables)
                if (r >= 0 && route->operation_id && route->tier <= call->route->tier)
                        r = append_route(&text, route);
        if (r >= 0)
                r = buffer_printf(&text, LINKS, origin);
        if (r >= 0)
                http_respond_text(call->http, call->route->status, "text/plain; charset=utf-8", &text);
        return r;
}
