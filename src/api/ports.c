/* ports.c: see ports.h. */
#include "api/ports.h"

#include "api/proxy.h"

#define INTERPRETER_PORT 49999
#define PORT_PLACEHOLDER "${PORT}"

typedef struct Visit {
        Caller *caller;
        const HttpRequest *http;
        const PortAddress *address;
        json_t *row;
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

static bool has_sandbox_token(const Visit *visit) {
        const char *traffic = field_text(visit->row, "traffic_token");

        return secret_equal(http_header(visit->http, "x-space-port-token"), traffic) ||
               secret_equal(http_header(visit->http, "e2b-traffic-access-token"), traffic) ||
               secret_equal(http_bearer_token(visit->http), traffic) ||
               secret_equal(http_header(visit->http, "x-access-token"),
                            field_text(visit->row, "access_token"));
}

static bool has_owners_key(const Visit *visit) {
        const char *key = http_bearer_token(visit->http);
        Caller other = { .api = visit->caller->api };

        return key && request_authenticate(&other, key) >= 0 &&
               scopes_allow(&other.scopes, "sandboxes:exec") &&
               field_is(visit->row, "organization_id", other.organization.text);
}

/* An E2B sandbox's ports are all open. The interpreter runs code, so it is public only for the calls on
 * contexts, which the SDKs make with no token. */
static const char *visibility(const Visit *visit) {
        const char *target = http_target(visit->http) + visit->address->prefix_length;

        if (field(visit->row, "desired_state"))
                return field_is(visit->row, "desired_state", "open") ? field_text(visit->row, "visibility")
                                                                     : NULL;
        if (!field_is(visit->row, "api", "e2b"))
                return NULL;
        if (json_is_false(field(field(visit->row, "e2b_network"), "allowPublicTraffic")))
                return "private";
        return visit->address->port != INTERPRETER_PORT || startswith(target, "/contexts") ? "public"
                                                                                           : "private";
}

static int admit_visit(Visit *visit) {
        Caller *caller = visit->caller;

        int r = db_row(
                caller->api->db, &visit->row,
                SQL("SELECT organization_id, api, e2b_network, access_token, traffic_token, visibility, desired_state, "
                    " keep_host FROM sandboxes LEFT JOIN port_exposures ON sandbox_id = id AND port = $2 "
                    "WHERE id = $1 AND state <> 'deleted'",
                    visit->address->sandbox.text, visit->address->port));
        if (r <= 0)
                return r < 0 ? r : fail(&caller->fault, FAULT_UPSTREAM, "the sandbox was not found");
        if (!visibility(visit))
                return fail(&caller->fault, FAULT_FORBIDDEN,
                            "port %d is not exposed; POST /v1/sandboxes/{id}/ports/%d/open",
                            visit->address->port, visit->address->port);
        if (!streq(visibility(visit), "public") && !has_sandbox_token(visit) && !has_owners_key(visit))
                return fail(
                        &caller->fault, FAULT_FORBIDDEN,
                        "the port is private; send its token as X-Space-Port-Token or E2B-Traffic-Access-Token");
        return uuid_parse(field_text(visit->row, "organization_id"), &caller->organization);
}

/* A database that is away has not closed the port. */
static bool is_still_allowed(void *visit) {
        return admit_visit(visit) != FAULTED;
}

static const char *choose_host(const Visit *visit, char out[300]) {
        const char *mask = field_text(field(visit->row, "e2b_network"), "maskRequestHost"),
                   *place = mask ? strstr(mask, PORT_PLACEHOLDER) : NULL;
        bool keeps = field(visit->row, "desired_state") ? field_bool(visit->row, "keep_host")
                                                        : visit->address->routing == ROUTED_BY_HOST;

        if (place)
                return text_format(out, 300, "%.*s%d%s", (int) (place - mask), mask, visit->address->port,
                                   place + strlen(PORT_PLACEHOLDER));
        return mask || keeps ? text_format(out, 300, "%s", mask ? mask : request_host(visit->http)) : NULL;
}

static bool uses_tls(const Visit *visit) {
        for_each_item(port, field(field(visit->row, "e2b_network"), "httpsPorts"))
                if (json_integer_value(port) == visit->address->port)
                        return true;
        return false;
}

static bool skips_loopback(const Visit *visit) {
        return json_is_false(field(field(visit->row, "e2b_network"), "exposeLocalhostPorts")) &&
               visit->address->port != INTERPRETER_PORT;
}

int port_serve(Caller *caller, HttpRequest *http, const PortAddress *address) {
        auto_free char *target = proxy_strip_prefix(http_target(http), address->prefix_length);
        Visit visit = { caller, http, .address = address };
        char host[300];

        int r = target ? admit_visit(&visit) : -ENOMEM;
        if (r >= 0)
                r = proxy_forward(&(Forward) {
                        caller,
                        http,
                        address->sandbox,
                        address->port,
                        target,
                        choose_host(&visit, host),
                        .prefix = address->routing == ROUTED_BY_PATH
                                          ? FORMAT("%.*s", (int) address->prefix_length, http_target(http))
                                          : NULL,
                        .has_own_origin = address->routing == ROUTED_BY_HOST,
                        .uses_tls = uses_tls(&visit),
                        .skips_loopback = skips_loopback(&visit),
                        .routes_by_login = address->routing == ROUTED_BY_LOGIN,
                        .is_allowed = is_still_allowed,
                        .userdata = &visit,
                });
        json_decref(visit.row);
        return r;
}
