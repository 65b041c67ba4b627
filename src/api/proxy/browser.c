/* browser.c: makes and redeems the links to private ports, and reads their cookie. */
#include "api/proxy/browser.h"

#include <inttypes.h>

#include "api/router/request.h"

#define LINK_PREFIX "/.space/link/"
#define LINK_LIFETIME (5 * MINUTE)
#define COOKIE_LIFETIME (12 * HOUR)

static Name purpose(const char *use, int port) {
        Name name;

        text_set(name.text, "%s%d", use, port);
        return name;
}

int browser_link(Call *call, int port, const char *token, json_t **ret) {
        auto_json json_t *domain = request_browser_domain(call->caller.service, call->http);
        Pass pass;

        if (!domain)
                return 0;

        int r = pass_make(&call->caller, token, purpose("link", port).text, LINK_LIFETIME, &pass);
        if (r < 0)
                return r;

        *ret = port_url_under(call, port, json_string_value(domain), FORMAT(LINK_PREFIX "%s", pass.text));
        return *ret ? 0 : -ENOMEM;
}

bool browser_follows_link(const HttpRequest *http, const PortAddress *address) {
        return address->routing == ROUTED_BY_HOST && startswith(http_target(http), LINK_PREFIX);
}

int browser_redeem_link(Caller *caller, HttpRequest *http, const PortAddress *address) {
        const char *given = startswith(http_target(http), LINK_PREFIX);
        auto_buffer Buffer nothing = {};
        TokenText token;
        Pass pass;

        /* A chat or a mail program may have added a query. */
        int r = pass_open(caller, given, strcspn(given, "?"), purpose("link", address->port).text, &token);
        if (r == 0)
                return fail(&caller->fault, FAULT_FORBIDDEN,
                            "the link is wrong or has expired; 'spacectl port link' gives a new one");
        if (r > 0)
                r = pass_make(caller, token.text, purpose("cookie", address->port).text, COOKIE_LIFETIME,
                              &pass);
        if (r < 0)
                return r;

        http_add_header(http, "Set-Cookie",
                        FORMAT(PASS_COOKIE "=%s; Max-Age=%" PRId64 "; Path=/; Secure; HttpOnly; SameSite=Lax",
                               pass.text, COOKIE_LIFETIME / SEC));
        http_add_header(http, "Cache-Control", "no-store");
        http_add_header(http, "Location", "/");
        http_respond_text(http, 303, "text/plain", &nothing);
        return 0;
}

/* SameSite is no help here: to a browser, the ports of all tenants under one domain are one site. Another
 * page may still lead the user to the port, as any link does. */
static bool is_users_own_request(const HttpRequest *http) {
        const char *origin = http_header(http, "origin"), *site = http_header(http, "sec-fetch-site");

        if (origin && !streq(startswith(strstr(origin, "://"), "://"), request_host(http)))
                return false;
        return !site || STR_IN_SET(site, "same-origin", "none") ||
               (streq(http_method(http), "GET") && streq(http_header(http, "sec-fetch-dest"), "document"));
}

int browser_token(Caller *caller, const HttpRequest *http, const PortAddress *address, TokenText *ret) {
        const char *cookies = http_header(http, "cookie"),
                   *given = cookies ? startswith(strstr(cookies, PASS_COOKIE "="), PASS_COOKIE "=") : NULL;

        *ret = (TokenText) {};
        if (!given || address->routing != ROUTED_BY_HOST || !is_users_own_request(http))
                return 0;
        return pass_open(caller, given, strcspn(given, "; "), purpose("cookie", address->port).text, ret);
}
