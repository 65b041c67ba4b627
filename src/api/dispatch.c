/* dispatch.c: hands each request to the port proxy, the console, or the router with one of the wire formats.
 * It is the only file that knows them all. */
#include "api/dispatch.h"

#include "api/console.h"
#include "api/e2b/call.h"
#include "api/e2b/cors.h"
#include "api/e2b/format.h"
#include "api/mcp/server.h"
#include "api/native/format.h"
#include "api/proxy/ports.h"
#include "api/router/router.h"
#include "lib/base/log.h"

/* The proxy's faults are worded as in E2B, because the E2B SDKs are the clients that read them. */
static void serve_port(HttpRequest *http, const Listener *listener, const PortAddress *address) {
        ActivityRequest activity = { .api = "proxy" };
        auto_json json_t *arguments = json_pack("{si}", "port", address->port);
        Caller caller = { .service = listener->service, .activity = &activity };

        /* A visit changes nothing of the node's, so only its refusal is recorded. */
        activity_describe(&caller, "visitPort", ACTION_READ_SANDBOXES, arguments);
        int r = port_serve(&caller, http, address);
        if (!http_has_answered(http))
                e2b_reply_fault(http, &caller.fault, r);
        if (caller.fault.kind == FAULT_INTERNAL)
                log_warning("A request to a port failed: %s", caller.fault.message);
        activity_record_request(&caller, &address->sandbox);
        activity_request_done(&activity);
}

static const WireFormat *choose_format(const HttpRequest *http, const PortAddress *address) {
        /* A sandbox's own host name leads to nothing but that sandbox. Its headers cannot be held to the same
         * rule, because the SDKs put them on calls to the control plane too. */
        if (address && address->routing != ROUTED_BY_HEADERS)
                return &envd_format;
        if (!address && router_has_route(&mcp_format, http))
                return &mcp_format;
        if (e2b_is_sdk_request(http) || router_has_route(&e2b_format, http))
                return &e2b_format;
        return &native_format;
}

static void serve_api(HttpRequest *http, const Listener *listener, const PortAddress *address) {
        const WireFormat *format = choose_format(http, address);

        /* A preflight has none of the marks of an SDK's request, so its route alone tells. */
        if (cors_answer_preflight(format == &envd_format ? format : &e2b_format, http))
                return;
        if (format == &envd_format || format == &e2b_format)
                cors_allow(http);
        router_serve(format, http, listener, address);
}

void dispatch_request(HttpRequest *http, void *userdata) {
        const Listener *listener = userdata;
        PortAddress found;
        const PortAddress *address = port_address_find(http, &found) ? &found : NULL;

        /* An SDK whose sandbox URL has the prefix puts it before the interpreter's paths too. */
        if (address && found.routing == ROUTED_BY_HEADERS && found.port == INTERPRETER_PORT &&
            e2b_has_prefix(http))
                found.prefix_length = strlen(E2B_PREFIX);

        if (address && (address->port != ENVD_PORT || address->routing == ROUTED_BY_PATH))
                serve_port(http, listener, address);
        else if (address || !console_serve(http))
                serve_api(http, listener, address);
}
