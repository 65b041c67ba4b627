/* format.c: how the E2B API's credentials, parameters and bodies arrive, and how it words a fault. */
#include "api/e2b/format.h"

#include "api/e2b/connect.h"
#include "api/e2b/envd/envd.h"
#include "api/e2b/handlers.h"
#include "api/router/schema.h"

#define SANDBOX_PARAMETER "{sandbox_id}"

bool e2b_has_prefix(const HttpRequest *http) {
        return startswith(http_target(http), E2B_PREFIX "/");
}

bool e2b_is_sdk_request(const HttpRequest *http) {
        if (e2b_has_prefix(http))
                return true;
        return !startswith(http_target(http), "/v1/") &&
               (http_header(http, "x-api-key") || http_header(http, "x-access-token") ||
                startswith(http_header(http, "user-agent"), "e2b-"));
}

/* Operators' queries know these routes with "#" for the sandbox and "*" for any other parameter. */
static Name label(const Route *route) {
        Name name = {};
        size_t length = 0;

        for (const char *next = route->path; *next && length < sizeof(name.text) - 1; next++) {
                if (*next == '{') {
                        name.text[length++] = startswith(next, SANDBOX_PARAMETER) ? '#' : '*';
                        next += strcspn(next, "}");
                } else {
                        name.text[length++] = *next;
                }
        }
        return name;
}

static int refuse_unmatched(Call *call, const char *) {
        const char *target = http_target(call->http);

        return fail(&call->caller.fault, FAULT_UNSUPPORTED,
                    "this node does not have %.16s %.*s of the E2B API", http_method(call->http),
                    (int) MIN(strcspn(target, "?"), 200), target);
}

static int find_key(Call *call, const char **ret) {
        *ret = http_header(call->http, "x-api-key") ?: http_bearer_token(call->http);
        return *ret ? 0 : fail(&call->caller.fault, FAULT_UNAUTHORIZED, "send an API key as X-API-Key");
}

static int take_parameters(Call *call, const PathMatch *match) {
        for (size_t i = 0; i < match->count; i++) {
                auto_free char *value = http_unescape(match->parameters[i].value);
                char *slot = i == 0 ? call->name : call->second_name;

                text_make_printable(text_format(slot, PATH_PARAMETER_SIZE, "%s", value ?: ""));
        }
        return 0;
}

static int take_body(Call *call) {
        const Route *route = call->route;
        auto_buffer Buffer text = {};

        if (route->framing == FRAMING_RAW || route->framing == FRAMING_DUPLEX)
                return 0;

        int r = route->framing == FRAMING_JSON ? 0 : connect_check_codec(call);
        if (r >= 0)
                r = request_read_body(&call->caller, call->http,
                                      route->framing == FRAMING_UNARY ? CONNECT_MESSAGE_MAX : BODY_MAX,
                                      route->framing == FRAMING_STREAM ? &call->input : &text);
        if (r < 0 || !route->request)
                return r;

        if (route->framing == FRAMING_STREAM) {
                r = connect_take_message(call);
                return r == 0 ? fail(&call->caller.fault, FAULT_INVALID, "the body is not a whole envelope")
                              : MIN(r, 0);
        }
        return schema_parse(route->request, text.size > 0 ? buffer_data(&text) : "{}",
                            text.size > 0 ? text.size : 2, &call->body, &call->caller.fault);
}

/* To the SDKs, an ID of the wrong form is one more sandbox that does not exist. */
static int take_sandbox_id(Call *call) {
        if (strstr(call->route->path, SANDBOX_PARAMETER) &&
            uuid_parse_compact(call->name, &call->sandbox) < 0)
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such sandbox");
        return 0;
}

static void finish(Call *call, int result) {
        if (call->route && route_authentication(call->route) == AUTH_SANDBOX_TOKEN)
                envd_finish(call, result);
        else if (!http_has_answered(call->http))
                e2b_reply_fault(call->http, &call->caller.fault, result);
}

/* Paths are matched as they were sent, because a template's name may hold an escaped slash. */
/* clang-format off */
#define E2B_FORMAT(route_tables, prefix) {                              \
        .name = "e2b",                                                  \
        .tables = (route_tables),                                       \
        .optional_prefix = (prefix),                                    \
        .matches_escaped_path = true,                                   \
        .label = label,                                                 \
        .refuse_unmatched = refuse_unmatched,                           \
        .find_key = find_key,                                           \
        .take_parameters = take_parameters,                             \
        .authenticate_token = {                                         \
                [AUTH_SANDBOX_TOKEN] = envd_authenticate,               \
                [AUTH_VOLUME_TOKEN] = e2b_authenticate_volume,          \
                [AUTH_UPLOAD_TOKEN] = e2b_authenticate_upload,          \
        },                                                              \
        .take_body = take_body,                                         \
        .before_handler = take_sandbox_id,                              \
        .finish = finish,                                               \
}
/* clang-format on */

const WireFormat e2b_format = E2B_FORMAT(e2b_route_tables, E2B_PREFIX);
const WireFormat envd_format = E2B_FORMAT(envd_route_tables, NULL);
