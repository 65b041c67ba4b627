/* router.c: see router.h. */
#include "api/router/router.h"

#include "api/console.h"
#include "api/e2b/call.h"
#include "api/mcp/server.h"
#include "api/native/routes.h"
#include "api/proxy/ports.h"
#include "lib/base/log.h"

void route_request(HttpRequest *http, void *userdata) {
        const Listener *listener = userdata;
        PortAddress address;
        bool names_port = port_address_find(http, &address);

        if (names_port && (address.port != ENVD_PORT || address.routing == ROUTED_BY_PATH)) {
                Caller caller = { .service = listener->service };

                int r = port_serve(&caller, http, &address);
                if (!http_has_answered(http))
                        e2b_reply_fault(http, &caller.fault, r);
                if (caller.fault.kind == FAULT_INTERNAL)
                        log_warning("A request to a port failed: %s", caller.fault.message);
                return;
        }

        if (!names_port && (console_serve(http) || mcp_serve(http, listener)))
                return;

        /* The SDKs put a sandbox's headers on calls to the control plane too. A sandbox's own name has no
         * API. */
        if (!e2b_dispatch(http, listener, names_port ? &address : NULL))
                native_dispatch(http, listener);
}
