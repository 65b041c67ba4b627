/* ports.c: the routes that expose a guest's ports, and the proxy of a port's session. */
#include <inttypes.h>

#include "api/native/handlers.h"
#include "api/native/routes.h"
#include "api/proxy/ports.h"
#include "api/proxy/proxy.h"
#include "lib/agent/protocol.h"
#include "lib/service/access/tokens.h"
#include "lib/service/guest/session.h"

int check_port(Call *call, int64_t port) {
        if (port < 1 || port > UINT16_MAX || port == AGENT_PORT || port == ENVD_PORT)
                return fail_field(&call->caller.fault, FAULT_INVALID, "port",
                                  "port must be from 1 to 65535, and neither %d nor %d", AGENT_PORT,
                                  ENVD_PORT);
        return 0;
}

static json_t *render_exposure(const Call *call, const json_t *row) {
        const char *scheme = call->listener->is_tls ? "https" : "http";
        auto_json json_t *domain = request_sandbox_domain(call->caller.service, call->http);
        Uuid id = uuid_compact(call->sandbox.text);
        const char *label = FORMAT("%" PRId64 "-%s", field_int(row, "port"), id.text);

        /* clang-format off */
return json_merge(json_pack("{ss ss sn sn sn sO so so? sO?}",
        "protocol", "tcp",
        "apply_state", "applied",
        "last_error", "last_bridge_status", "last_applied_bridge_generation",
        "last_observed_at", field(row, "updated_at"),
        "path_url", json_sprintf("%s://%s" PORTS_PREFIX "%s/", scheme, request_host(call->http), label),
        "host_url", domain ? json_sprintf("%s://%s.%s/", scheme, label, json_string_value(domain)) : NULL,
        "token", field(row, "token")),
        json_pick(row, "port", "visibility", "desired_state", "keep_host", "created_at", "updated_at"));
        /* clang-format on */
}

/* Only a port that is open and private has a token. */
static int add_tokens(Call *call, const json_t *rows) {
        auto_json json_t *private = json_array();

        for_each_item(row, rows)
                if (field_is(row, "desired_state", "open") && field_is(row, "visibility", "private") &&
                    json_array_append(private, row) < 0)
                        return -ENOMEM;
        return tokens_issue(&call->caller, TOKEN_PORT, private);
}

int handle_list_ports(Call *call) {
        auto_json json_t *sandbox = NULL, *rows = NULL, *exposures = json_array();

        int r = sandbox_load(&call->caller, &call->sandbox, &sandbox);
        if (r >= 0)
                r = db_rows(
                        call->caller.service->db, &rows,
                        SQL("SELECT *, sandbox_id AS id FROM port_exposures WHERE sandbox_id = $1 ORDER BY port",
                            call->sandbox.text));
        if (r >= 0)
                r = add_tokens(call, rows);
        for_each_item(row, rows)
                json_array_append_new(exposures, render_exposure(call, row));
        return r < 0 ? r : call_reply(call, json_pack("{sO}", "exposures", exposures));
}

typedef struct Change {
        Call *call;
        int64_t port;
        bool opens;
        json_t **rows;
} Change;

static int change_exposure(void *userdata) {
        const Change *change = userdata;
        Call *call = change->call;
        Db *db = call->caller.service->db;
        auto_json json_t *sandbox = NULL;

        int is_replay = idempotency_claim(&call->caller, &call->sandbox);
        int r = is_replay < 0 ? is_replay : sandbox_load(&call->caller, &call->sandbox, &sandbox);
        if (r >= 0 && !is_replay)
                r = db_exec(
                        db,
                        SQL("WITH ended AS (DELETE FROM tokens WHERE sandbox_id = $1 AND port = $2 AND $3 = 'closed') "
                            "INSERT INTO port_exposures AS had (sandbox_id, port, desired_state, visibility, keep_host, closed_at) "
                            "VALUES ($1, $2, $3, $4, $5, CASE $3 WHEN 'closed' THEN clock_timestamp() END) "
                            "ON CONFLICT (sandbox_id, port) DO UPDATE SET desired_state = $3, visibility = $4, keep_host = $5, "
                            " closed_at = coalesce(excluded.closed_at, had.closed_at), updated_at = now() "
                            "RETURNING pg_notify('sandbox_changed', sandbox_id::text)",
                            call->sandbox.text, change->port, change->opens ? "open" : "closed",
                            field_text_or(call->body, "visibility", "private"),
                            field_bool(call->body, "keep_host")));
        return r < 0 ? r
                     : db_rows(db, change->rows,
                               SQL("SELECT *, sandbox_id AS id FROM port_exposures WHERE sandbox_id = $1 AND port = $2",
                                   call->sandbox.text, change->port));
}

int handle_change_port(Call *call) {
        auto_json json_t *rows = NULL;
        Change change = { call, .opens = streq(strrchr(call->route->path, '/'), "/open"), .rows = &rows };

        (void) parse_decimal(call->name, UINT16_MAX, &change.port);
        int r = check_port(call, change.port);

        /* A public port lets everyone in, and stays so after the key is gone. */
        if (r >= 0 && field_is(call->body, "visibility", "public"))
                r = scopes_require(&call->caller.principal.scopes, "sandboxes:write", &call->caller.fault);
        if (r >= 0)
                r = db_transact(call->caller.service->db, change_exposure, &change);
        if (r >= 0)
                r = add_tokens(call, rows);
        return r < 0 ? r
                     : call_reply(call, json_pack("{so}", "exposure",
                                                  render_exposure(call, json_array_get(rows, 0))));
}

static bool is_not_revoked(void *userdata) {
        Call *call = userdata;

        return !session_is_revoked(&call->caller, &call->id);
}

int handle_session_proxy(Call *call) {
        const json_t *target = field(call->session, "target");
        const char *whole = http_target(call->http);
        size_t length = (size_t) (strstr(whole, PROXY_SUFFIX) - whole) + strlen(PROXY_SUFFIX);
        const char *prefix = FORMAT("%.*s", (int) length, whole);
        auto_free char *rest = proxy_strip_prefix(whole, length);

        if (!field(target, "port"))
                return fail(&call->caller.fault, FAULT_INVALID, "only a port's session has a proxy");

        int r = rest ? uuid_parse(field_text(call->session, "sandbox_id"), &call->sandbox) : -ENOMEM;
        if (r >= 0 && field_is(call->session, "state", "pending"))
                r = session_open(&call->caller, &call->id);
        if (r < 0)
                return r;

        return proxy_forward(&(Forward) {
                &call->caller,
                call->http,
                call->sandbox,
                (int) field_int(target, "port"),
                rest,
                .prefix = prefix,
                .debugger_url = field_is(target, "protocol", "cdp")
                                        ? FORMAT("%s://%s%s", call->listener->is_tls ? "wss" : "ws",
                                                 request_host(call->http), prefix)
                                        : NULL,
                .is_allowed = is_not_revoked,
                .userdata = call,
        });
}
