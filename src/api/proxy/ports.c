/* ports.c: finds the port that a request is for, lets the request in, and says how it is to be forwarded. */
#include "api/proxy/ports.h"

#include "api/proxy/browser.h"
#include "api/proxy/contexts.h"
#include "api/router/revocation.h"
#include "lib/service/access/action.h"
#include "lib/service/access/tokens.h"

#define PORT_PLACEHOLDER "${PORT}"

typedef struct Visit {
        Caller *caller;
        const HttpRequest *http;
        const PortAddress *address;
        const char *target; /* As the guest gets it. */
        TokenText cookie_token;
        PortAccess access;
        bool is_on_contexts; /* It was let in only as one of the interpreter's calls that need no token. */
} Visit;

static bool parse_port(const char *text, int *ret) {
        int64_t port;

        if (parse_decimal(text, UINT16_MAX, &port) < 0 || port == 0)
                return false;
        *ret = (int) port;
        return true;
}

/* "<port>-<id>", and then one of the ends or nothing. Returns its length, or 0. */
static size_t parse_label(const char *text, const char *ends, PortAddress *ret) {
        size_t length = strcspn(text, ends), digits = strspn(text, DIGITS);

        if (length > 40 || text[digits] != '-' || !parse_port(FORMAT("%.*s", (int) digits, text), &ret->port))
                return 0;
        return uuid_parse_compact(FORMAT("%.*s", (int) (length - digits - 1), text + digits + 1),
                                  &ret->sandbox) < 0
                       ? 0
                       : length;
}

bool port_address_find(const HttpRequest *http, PortAddress *ret) {
        const char *below = startswith(http_target(http), PORTS_PREFIX),
                   *port = http_header(http, "e2b-sandbox-port");
        BasicUser user = request_basic_user(http);

        *ret = (PortAddress) { .routing = ROUTED_BY_HOST };
        if (parse_label(request_host(http), ".:", ret) > 0)
                return true;

        ret->routing = ROUTED_BY_LOGIN;
        if (parse_label(user.text, ".", ret) > 0)
                return true;

        size_t length = below ? parse_label(below, "/?", ret) : 0;
        if (length > 0) {
                ret->routing = ROUTED_BY_PATH;
                ret->prefix_length = strlen(PORTS_PREFIX) + length;
                return true;
        }

        *ret = (PortAddress) { .routing = ROUTED_BY_HEADERS, .port = ENVD_PORT };
        return uuid_parse_compact(http_header(http, "e2b-sandbox-id"), &ret->sandbox) >= 0 &&
               (!port || parse_port(port, &ret->port));
}

static json_t *render_url(const Call *call, const char *host, const char *path) {
        return json_sprintf("%s://%s%s", call->listener->is_tls ? "https" : "http", host, path);
}

json_t *port_path_url(const Call *call, int port) {
        return render_url(call, request_host(call->http),
                          FORMAT(PORTS_PREFIX "%d-%s/", port, uuid_compact(call->sandbox.text).text));
}

json_t *port_url_under(const Call *call, int port, const char *domain, const char *path) {
        return render_url(call, FORMAT("%d-%s.%s", port, uuid_compact(call->sandbox.text).text, domain),
                          path);
}

json_t *port_host_url(const Call *call, int port) {
        auto_json json_t *domain = request_sandbox_domain(call->caller.service, call->http);

        return domain ? port_url_under(call, port, json_string_value(domain), "/") : NULL;
}

static int load_access(Visit *visit) {
        const HttpRequest *http = visit->http;
        PortCredentials credentials = {
                .access_token = http_header(http, "x-access-token"),
                .tokens = { http_bearer_token(http),
                            http_header(http, "x-space-port-token") ?: visit->cookie_token.text,
                            http_header(http, "e2b-traffic-access-token") },
        };

        int r = browser_token(visit->caller, http, visit->address, &visit->cookie_token);
        return r < 0 ? r
                     : port_access_load(visit->caller->service, &visit->address->sandbox,
                                        visit->address->port, &credentials, &visit->access);
}

/* The visit of a key that is refused goes on as one with no key, so the refusal is recorded here. */
static bool admit_owners_key(const Visit *visit) {
        const char *key = http_bearer_token(visit->http);
        Caller owner = { .service = visit->caller->service, .activity = visit->caller->activity };

        if (!key || request_authenticate(&owner, key) < 0)
                return false;
        if (authorize(&owner.principal, ACTION_USE_GUEST, &owner.fault) < 0 ||
            sandbox_require(&owner, &visit->address->sandbox) < 0) {
                activity_record_request(&owner, &visit->address->sandbox);
                return false;
        }

        visit->caller->principal.key = owner.principal.key;
        visit->caller->principal.root_key = owner.principal.root_key;
        return true;
}

static int admit_visit(Visit *visit) {
        Caller *caller = visit->caller;

        int r = load_access(visit);
        if (r <= 0)
                return r < 0 ? r : fail(&caller->fault, FAULT_UPSTREAM, "the sandbox was not found");

        Exposure exposure = visit->access.exposure;
        if (exposure == PORT_CLOSED)
                return fail(&caller->fault, FAULT_FORBIDDEN,
                            "port %d is not exposed; POST /v1/sandboxes/{id}/ports/%d/open",
                            visit->address->port, visit->address->port);
        if (exposure != PORT_PUBLIC && visit->access.token)
                return token_admit(caller, visit->access.row);
        if (exposure != PORT_PUBLIC && !admit_owners_key(visit)) {
                visit->is_on_contexts =
                        exposure == PORT_PUBLIC_FOR_CONTEXTS && is_context_call(visit->http, visit->target);
                if (!visit->is_on_contexts)
                        return fail(
                                &caller->fault, FAULT_FORBIDDEN,
                                "the port is private; send a current token as X-Space-Port-Token or "
                                "E2B-Traffic-Access-Token, or open the link that 'spacectl port link' gives");
        }

        /* A bounded key must not escape its allowances by running cells through a port that it made public.
         */
        if (!caller_is_known(caller))
                caller->principal.root_key = visit->access.root_owner;
        caller->principal.organization = visit->access.organization;
        return 0;
}

/* A database that is away has not closed the port. */
static bool is_still_allowed(void *visit) {
        return admit_visit(visit) != FAULTED;
}

static const char *choose_host(const Visit *visit, char out[300]) {
        const char *mask = field_text(visit->access.e2b_network, "maskRequestHost"),
                   *place = mask ? strstr(mask, PORT_PLACEHOLDER) : NULL;
        bool keeps =
                visit->access.was_set ? visit->access.keeps_host : visit->address->routing == ROUTED_BY_HOST;

        if (place)
                return text_format(out, 300, "%.*s%d%s", (int) (place - mask), mask, visit->address->port,
                                   place + strlen(PORT_PLACEHOLDER));
        return mask || keeps ? text_format(out, 300, "%s", mask ? mask : request_host(visit->http)) : NULL;
}

static bool uses_tls(const Visit *visit) {
        for_each_item(port, field(visit->access.e2b_network, "httpsPorts"))
                if (json_integer_value(port) == visit->address->port)
                        return true;
        return false;
}

static bool skips_loopback(const Visit *visit) {
        return json_is_false(field(visit->access.e2b_network, "exposeLocalhostPorts")) &&
               visit->address->port != INTERPRETER_PORT;
}

static int forward_visit(Visit *visit, HttpRequest *http) {
        const PortAddress *address = visit->address;
        char host[300];
        Forward forward = {
                visit->caller,
                http,
                address->sandbox,
                address->port,
                visit->target,
                choose_host(visit, host),
                .prefix = address->routing == ROUTED_BY_PATH
                                  ? FORMAT("%.*s", (int) address->prefix_length, http_target(http))
                                  : NULL,
                .token = visit->access.token,
                .has_own_origin = address->routing == ROUTED_BY_HOST,
                .uses_tls = uses_tls(visit),
                .skips_loopback = skips_loopback(visit),
                .routes_by_login = address->routing == ROUTED_BY_LOGIN,
                .is_allowed = is_still_allowed,
                .userdata = visit,
        };

        return visit->is_on_contexts ? context_call_forward(&forward, visit->access.memory_mib)
                                     : proxy_forward(&forward);
}

int port_serve(Caller *caller, HttpRequest *http, const PortAddress *address) {
        if (browser_follows_link(http, address))
                return browser_redeem_link(caller, http, address);

        auto_free char *target = proxy_strip_prefix(http_target(http), address->prefix_length);
        Visit visit = { caller, http, address, .target = target };
        WATCH_FOR_REVOCATION(caller, http);

        int r = target ? admit_visit(&visit) : -ENOMEM;
        if (caller_is_known(caller))
                http_admit(http, organization_of(caller));
        if (r >= 0)
                r = forward_visit(&visit, http);
        port_access_done(&visit.access);
        return r;
}
