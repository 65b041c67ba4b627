/* ports.c: see ports.h. */
#include "api/proxy/ports.h"

#include "api/proxy/contexts.h"
#include "api/router/revocation.h"
#include "lib/service/access/tokens.h"

#define PORT_PLACEHOLDER "${PORT}"

typedef struct Visit {
        Caller *caller;
        const HttpRequest *http;
        const PortAddress *address;
        const char *target; /* As the guest gets it. */
        json_t *row;
        const char *token;   /* A token of the sandbox that the request holds, if any. */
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

/* Loads the sandbox, the port's exposure, and a token of the request that opens the port. An access token
 * opens every port. Any other must be younger than the port's last closing, and the token of one port does
 * not open the interpreter, which runs code. */
static int load_visit(Visit *visit) {
        const HttpRequest *http = visit->http;
        const char *offers[] = { http_header(http, "x-access-token"), http_bearer_token(http),
                                 http_header(http, "x-space-port-token"),
                                 http_header(http, "e2b-traffic-access-token") };
        Digest hashes[ELEMENTSOF(offers)] = {};

        for (size_t i = 0; i < ELEMENTSOF(offers); i++)
                if (offers[i])
                        hashes[i] = sha256_hex(offers[i], strlen(offers[i]));

        int r = db_row(
                visit->caller->service->db, &visit->row,
                SQL("SELECT sandboxes.organization_id, api, e2b_network, memory_mib, visibility, desired_state, keep_host, hash, key_id "
                    "FROM sandboxes LEFT JOIN port_exposures ON sandbox_id = id AND port = $2 LEFT JOIN LATERAL ("
                    " SELECT hash, key_id FROM live_tokens AS token WHERE subject = id AND CASE kind WHEN 'access' THEN hash = $4 "
                    "  ELSE hash IN ($5, $6, $7) AND token.created_at > coalesce(closed_at, '-infinity') "
                    "   AND (token.port IN (0, $2) OR $2 <> $3) END ORDER BY kind LIMIT 1) AS offered ON true "
                    "WHERE id = $1 AND state <> 'deleted'",
                    visit->address->sandbox.text, visit->address->port, INTERPRETER_PORT, hashes[0].text,
                    hashes[1].text, hashes[2].text, hashes[3].text));
        for (size_t i = 0; r > 0 && i < ELEMENTSOF(offers); i++)
                if (field_is(visit->row, "hash", hashes[i].text))
                        visit->token = offers[i];
        return r;
}

static bool admit_owners_key(const Visit *visit) {
        const char *key = http_bearer_token(visit->http);
        Caller owner = { .service = visit->caller->service };

        if (!key || request_authenticate(&owner, key) < 0 ||
            !scopes_allow(&owner.principal.scopes, "sandboxes:exec") ||
            !field_is(visit->row, "organization_id", owner.principal.organization.text))
                return false;
        visit->caller->principal.key = owner.principal.key;
        return true;
}

typedef enum Exposure {
        PORT_CLOSED,
        PORT_PRIVATE,
        PORT_PUBLIC_FOR_CONTEXTS,
        PORT_PUBLIC,
} Exposure;

/* An E2B sandbox's ports are all open until one is opened or closed by name. */
static Exposure exposure_of(const Visit *visit) {
        const json_t *row = visit->row;

        if (field(row, "desired_state") ? !field_is(row, "desired_state", "open")
                                        : !field_is(row, "api", "e2b"))
                return PORT_CLOSED;
        if (field(row, "desired_state"))
                return field_is(row, "visibility", "public") ? PORT_PUBLIC : PORT_PRIVATE;
        if (json_is_false(field(field(row, "e2b_network"), "allowPublicTraffic")))
                return PORT_PRIVATE;
        return visit->address->port == INTERPRETER_PORT ? PORT_PUBLIC_FOR_CONTEXTS : PORT_PUBLIC;
}

static int admit_visit(Visit *visit) {
        Caller *caller = visit->caller;

        int r = load_visit(visit);
        if (r <= 0)
                return r < 0 ? r : fail(&caller->fault, FAULT_UPSTREAM, "the sandbox was not found");

        Exposure exposure = exposure_of(visit);
        if (exposure == PORT_CLOSED)
                return fail(&caller->fault, FAULT_FORBIDDEN,
                            "port %d is not exposed; POST /v1/sandboxes/{id}/ports/%d/open",
                            visit->address->port, visit->address->port);
        if (exposure != PORT_PUBLIC && field(visit->row, "hash"))
                return token_admit(caller, visit->row);
        if (exposure != PORT_PUBLIC && !admit_owners_key(visit)) {
                visit->is_on_contexts =
                        exposure == PORT_PUBLIC_FOR_CONTEXTS && is_context_call(visit->http, visit->target);
                if (!visit->is_on_contexts)
                        return fail(
                                &caller->fault, FAULT_FORBIDDEN,
                                "the port is private; send a current token as X-Space-Port-Token or E2B-Traffic-Access-Token");
        }
        return uuid_parse(field_text(visit->row, "organization_id"), &caller->principal.organization);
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
                .token = visit->token,
                .has_own_origin = address->routing == ROUTED_BY_HOST,
                .uses_tls = uses_tls(visit),
                .skips_loopback = skips_loopback(visit),
                .routes_by_login = address->routing == ROUTED_BY_LOGIN,
                .is_allowed = is_still_allowed,
                .userdata = visit,
        };

        return visit->is_on_contexts ? context_call_forward(&forward, field_int(visit->row, "memory_mib"))
                                     : proxy_forward(&forward);
}

int port_serve(Caller *caller, HttpRequest *http, const PortAddress *address) {
        auto_free char *target = proxy_strip_prefix(http_target(http), address->prefix_length);
        Visit visit = { caller, http, address, .target = target };
        WATCH_FOR_REVOCATION(caller, http);

        int r = target ? admit_visit(&visit) : -ENOMEM;
        if (caller_is_known(caller))
                http_admit(http, organization_of(caller));
        if (r >= 0)
                r = forward_visit(&visit, http);
        json_decref(visit.row);
        return r;
}
