/* endpoint.c: splits an address into its host and its port. */
#include "lib/rack/endpoint.h"

#include <arpa/inet.h>

#include "lib/base/text.h"

Endpoint endpoint_parse(const char *text, int default_port) {
        Endpoint endpoint = { .port = default_port };
        const char *colon = strrchr(text, ':');
        bool is_bracketed = text[0] == '[';
        bool has_port = colon && (is_bracketed ? colon[-1] == ']' : colon == strchr(text, ':'));
        int64_t port;

        if (has_port && parse_decimal(colon + 1, UINT16_MAX, &port) >= 0)
                endpoint.port = (int) port;
        text += is_bracketed;
        text_set(endpoint.host, "%.*s", (int) strcspn(text, is_bracketed ? "]" : has_port ? ":" : ""), text);
        return endpoint;
}

bool endpoint_equal(const Endpoint *a, const Endpoint *b) {
        return streq(a->host, b->host) && a->port == b->port;
}

bool host_is_address(const char *host) {
        struct in6_addr address;

        return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}
