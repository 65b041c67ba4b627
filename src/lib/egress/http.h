/* http.h: a credential's secret and hosts, and a proxy's URL, which several programs must read alike. */
#pragma once

#include "lib/base/json.h"

/* The API's schemas have the same numbers. */
#define SECRET_LENGTH_MIN 8
#define SECRET_LENGTH_MAX 8192

/* A secret goes into a header's value, so it must be printable ASCII with no space at either end. */
bool secret_fits_header(const char *secret, size_t length);

/* Whether the name is one of a credential's hosts, or lies below one that is a wildcard. */
bool hosts_cover(const json_t *hosts, const char *name);

typedef struct Proxy {
        char host[254], login[256]; /* The login is "user:password", or empty. */
        uint16_t port;
} Proxy;

/* http://[user:password@]host:port, with %XX in the login. */
bool proxy_parse(const char *url, Proxy *ret);
