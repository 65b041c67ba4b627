/* http.h: a credential's hosts and a proxy's URL, which the API and a gateway must read alike. */
#pragma once

#include "lib/base/json.h"

/* Whether the name is one of a credential's hosts, or lies below one that is a wildcard. */
bool hosts_cover(const json_t *hosts, const char *name);

typedef struct Proxy {
        char host[254], login[256]; /* The login is "user:password", or empty. */
        uint16_t port;
} Proxy;

/* http://[user:password@]host:port, with %XX in the login. */
bool proxy_parse(const char *url, Proxy *ret);
