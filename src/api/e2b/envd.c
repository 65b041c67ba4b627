/* envd.c: see envd.h. */
#include "api/e2b/envd.h"

#include "api/e2b/connect.h"
#include "api/e2b/handlers.h"
#include "lib/base/text.h"
#include "lib/service/gate.h"

#define SELECT_SANDBOX                                                                                       \
        "SELECT id, organization_id, access_token FROM sandboxes WHERE state <> 'deleted' AND api IN ('native', 'e2b') AND "

static int sandbox_is_gone(E2bCall *call) {
        return fail(&call->caller.fault, FAULT_UPSTREAM, "the sandbox was not found");
}

/* A signed URL names no sandbox, so the signature is tried against each one's token. */
static int find_by_signature(E2bCall *call, const char *signature, json_t **row) {
        const char *path = http_query(call->http, "path"), *user = http_query(call->http, "username"),
                   *expiry = http_query(call->http, "signature_expiration");
        auto_json json_t *before =
                json_sprintf("%s:%s:%s:", path ? path : "",
                             streq(call->route->method, "GET") ? "read" : "write", user ? user : "");
        int64_t expires = INT64_MAX;

        int r = e2b_query_number(call, "signature_expiration", 0, INT64_MAX, &expires);
        if (r >= 0 && before && text_is_made_of(signature, LETTERS DIGITS "_+/ ", 46, 46))
                r = db_row(
                        call->caller.api->db, row,
                        SQL(SELECT_SANDBOX
                            "id = coalesce($1, id) AND replace($2, ' ', '+') = 'v1_' || rtrim(encode("
                            " sha256(convert_to($3 || access_token || coalesce(':' || $4, ''), 'UTF8')), 'base64'), '=')",
                            call->address ? call->address->sandbox.text : NULL, signature,
                            json_string_value(before), expiry));
        if (r == 0)
                return fail(&call->caller.fault, FAULT_UNAUTHORIZED,
                            "the signature is wrong, or its sandbox is gone");
        if (r > 0 && expires < wall_clock() / SEC)
                return fail(&call->caller.fault, FAULT_UNAUTHORIZED, "signature is already expired");
        return r;
}

static int find_by_token(E2bCall *call, const char *token, json_t **row) {
        Db *db = call->caller.api->db;
        bool is_token = text_is_made_of(token, LOWER_HEX, 64, 64);

        if (!call->address && !is_token)
                return fail(&call->caller.fault, FAULT_UNAUTHORIZED,
                            "send the sandbox's access token as X-Access-Token");

        int r = call->address ? db_row(db, row, SQL(SELECT_SANDBOX "id = $1", call->address->sandbox.text))
                              : db_row(db, row, SQL(SELECT_SANDBOX "access_token = $1", token));
        if (r > 0 && !secret_equal(token, field_text(*row, "access_token")) &&
            call->route->handler != e2b_get_health)
                return fail(&call->caller.fault, FAULT_UNAUTHORIZED,
                            "X-Access-Token is not this sandbox's access token");
        return r == 0 ? sandbox_is_gone(call) : r;
}

int envd_authenticate(E2bCall *call) {
        const char *token = http_header(call->http, "x-access-token"),
                   *signature = http_query(call->http, "signature");
        auto_json json_t *row = NULL;

        int r = signature && !token && streq(call->route->path, "/files")
                        ? find_by_signature(call, signature, &row)
                        : find_by_token(call, token, &row);
        if (r >= 0)
                r = uuid_parse(field_text(row, "id"), &call->sandbox);
        return r < 0 ? r : uuid_parse(field_text(row, "organization_id"), &call->caller.organization);
}

json_t *envd_user(const E2bCall *call) {
        BasicUser user = {};

        if (call->route->wire != WIRE_RAW && (!call->address || call->address->routing != ROUTED_BY_LOGIN))
                user = request_basic_user(call->http);
        else if (http_query(call->http, "username"))
                text_make_printable(text_set(user.text, "%s", http_query(call->http, "username")));
        return user.text[0] ? json_string(user.text) : NULL;
}

json_t *envd_file_arguments(const E2bCall *call, const char *path, json_t *rest) {
        return json_merge(json_pack("{ss so* sb}", "path", path, "user", envd_user(call), "privileged", true),
                          rest);
}

void envd_finish(E2bCall *call, int result) {
        Fault *fault = &call->caller.fault;
        const char *reason = fault_detail(fault, "reason");

        if (streq(reason, "unknown_user"))
                fault->kind = FAULT_UNAUTHORIZED;
        else if (streq(reason, "sandbox_not_running"))
                fault_set(fault, FAULT_UPSTREAM, "the sandbox was not found running: it is %s",
                          fault_detail(fault, "state"));
        else if (fault->kind == FAULT_NOT_FOUND && !reason && !fault_detail(fault, "resource"))
                (void) sandbox_is_gone(call);

        if (call->route->wire != WIRE_JSON && call->route->wire != WIRE_RAW)
                connect_finish(call, result);
        else if (!http_has_answered(call->http))
                e2b_reply_fault(call->http, fault, result);
}

/* It wakes nothing. A sandbox whose time is up counts as gone, though its end may take a moment. */
int e2b_get_health(E2bCall *call) {
        auto_json json_t *row = NULL;
        usec_t ends_at = NEVER;

        int r = sandbox_load(&call->caller, &call->sandbox, &row);
        if (r < 0)
                return r;

        (void) timestamp_parse(field_text(row, "ends_at"), &ends_at);
        const char *state = sandbox_destination(row);
        if (!streq(state, "running") || ends_at <= wall_clock())
                return gate_refuse(&call->caller, &call->sandbox,
                                   streq(state, "running") ? "past its timeout" : state);
        return e2b_reply_empty(call);
}

int e2b_get_environment(E2bCall *call) {
        auto_json json_t *row = NULL;

        int r = sandbox_load(&call->caller, &call->sandbox, &row);
        return r < 0 ? r : e2b_reply(call, json_incref(field(row, "env")));
}
