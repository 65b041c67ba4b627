/* egress_proxy.c: checks and translates E2B's egressProxy. Only the form of its address is checked here: the
 * gateway judges at each connection whether that address may be reached. */
#include "api/e2b/network/egress_proxy.h"

#include <arpa/inet.h>

#include "lib/base/text.h"
#include "lib/pki/pair.h"
#include "lib/service/network/network_policy.h"

static bool is_host(const char *text) {
        struct in_addr address;

        return text_is_made_of(text, DIGITS ".", 1, SIZE_MAX)
                       ? inet_pton(AF_INET, text, &address) == 1
                       : is_domain(strchr(text, '.') ? text : FORMAT("%s.x", text));
}

int e2b_proxy_address(const json_t *given, ProxyAddress *ret, Fault *fault) {
        const char *text = field_text_or(given, "address", "");
        size_t length = strcspn(text, ":");
        int64_t port = 0;

        text_to_lower(text_set(ret->host, "%.*s", (int) length, text));
        if (!text[length] || !is_host(ret->host) || parse_decimal(text + length + 1, UINT16_MAX, &port) < 0 ||
            port == 0)
                return fail(fault, FAULT_INVALID,
                            "egressProxy.address must be a name or an IPv4 address with a port, "
                            "such as proxy.example.com:1080");
        ret->port = (uint16_t) port;
        return 0;
}

/* An empty text counts as none. */
static const char *text_of(const json_t *object, const char *key) {
        const char *text = field_text(object, key);

        return text && text[0] ? text : NULL;
}

int e2b_proxy_translate(const json_t *given, const char *sealed_password, json_t **ret_proxy,
                        json_t **ret_shown, Fault *fault) {
        const json_t *tls = field(given, "tls");
        const char *name = text_of(tls, "serverName"), *cas = text_of(tls, "caCert"),
                   *user = text_of(given, "username");
        bool uses_tls = field_bool(tls, "enabled");
        ProxyAddress address;

        int r = e2b_proxy_address(given, &address, fault);
        if (r < 0)
                return r;
        if (text_of(given, "password") && !user)
                return fail(fault, FAULT_INVALID, "egressProxy.password needs a username");
        if (!uses_tls && (name || cas))
                return fail(fault, FAULT_INVALID,
                            "egressProxy.tls is not enabled, so it can have no other field");
        if (name && !is_host(name))
                return fail(fault, FAULT_INVALID,
                            "egressProxy.tls.serverName must be a name or an IPv4 address");
        if (cas && (strstr(cas, "PRIVATE KEY") || certificates_parse(cas, NULL) <= 0))
                return fail(fault, FAULT_INVALID,
                            "egressProxy.tls.caCert must be certificates in PEM, and no key");

        auto_json json_t *hop = uses_tls ? json_pack("{ss ss*}", "server_name", name ? name : address.host,
                                                     "trusted_cas", cas)
                                         : NULL;
        if (uses_tls && !hop)
                return -ENOMEM;

        *ret_proxy = json_pack("{ss si ss* ss* sO*}", "host", address.host, "port", (int) address.port,
                               "username", user, "sealed_password", sealed_password, "tls", hop);
        *ret_shown = json_pack("{sO ss* so*}", "address", field(given, "address"), "username", user, "tls",
                               uses_tls ? json_pack("{sb ss*}", "enabled", true, "serverName", name) : NULL);
        return *ret_proxy && *ret_shown ? 0 : -ENOMEM;
}
