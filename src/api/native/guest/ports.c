/* ports.c: the routes that expose a guest's ports, and the proxy of a port's session. */

#include "api/proxy/ports.h"
#include "api/native/guest/handlers.h"
#include "api/native/routes.h"
#include "api/proxy/browser.h"
#include "api/proxy/proxy.h"

static int render_exposure(Call *call, const json_t *row, json_t **ret) {
        int port = (int) field_int(row, "port");
        json_t *link = NULL;

        int r = field(row, "token") ? browser_link(call, port, field_text(row, "token"), &link) : 0;
        if (r < 0)
                return r;

        /* clang-format off */
        *ret = json_merge(json_pack("{ss ss sn sn sn sO so so? so? sO?}",
                "protocol", "tcp",
                "apply_state", "applied",
                "last_error", "last_bridge_status", "last_applied_bridge_generation",
                "last_observed_at", field(row, "updated_at"),
                "path_url", port_path_url(call, port),
                "host_url", port_host_url(call, port),
                "link", link,
                "token", field(row, "token")),
                json_pick(row, "port", "visibility", "desired_state", "keep_host", "created_at", "updated_at"));
        /* clang-format on */
        return *ret ? 0 : -ENOMEM;
}

int handle_list_ports(Call *call) {
        auto_json json_t *rows = NULL, *exposures = json_array();

        int r = ports_list(&call->caller, &call->sandbox, &rows);
        for_each_item(row, rows) {
                json_t *exposure = NULL;

                r = r < 0 ? r : render_exposure(call, row, &exposure);
                json_array_append_new(exposures, exposure);
        }
        return r < 0 ? r : call_reply(call, json_pack("{sO}", "exposures", exposures));
}

int handle_change_port(Call *call) {
        auto_json json_t *row = NULL, *exposure = NULL;
        PortChange change = {
                .opens = streq(strrchr(call->route->path, '/'), "/open"),
                .is_public = field_is(call->body, "visibility", "public"),
                .keeps_host = field_bool(call->body, "keep_host"),
        };

        /* What is no number stays 0, which is refused as out of range. */
        (void) parse_decimal(call->name, UINT16_MAX, &change.port);
        int r = port_change(&call->caller, &call->sandbox, change, &row);
        if (r >= 0)
                r = render_exposure(call, row, &exposure);
        return r < 0 ? r : call_reply(call, json_pack("{sO}", "exposure", exposure));
}

static bool is_not_revoked(void *userdata) {
        Call *call = userdata;

        return !session_is_revoked(&call->caller, &call->id);
}

int handle_session_proxy(Call *call) {
        const json_t *target = call->session.target;
        const char *whole = http_target(call->http);
        size_t length = (size_t) (strstr(whole, PROXY_SUFFIX) - whole) + strlen(PROXY_SUFFIX);
        const char *prefix = FORMAT("%.*s", (int) length, whole);
        auto_free char *rest = proxy_strip_prefix(whole, length);

        if (!field(target, "port"))
                return fail(&call->caller.fault, FAULT_INVALID, "only a port's session has a proxy");

        call->sandbox = call->session.sandbox;
        int r = rest ? 0 : -ENOMEM;
        if (r >= 0 && call->session.state == SESSION_PENDING)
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
