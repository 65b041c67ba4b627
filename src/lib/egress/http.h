/* http.h: the rules for credentials that the API checks in a policy, and a gateway in a request. */
#pragma once

#include "lib/base/json.h"

#define SAFE_PATH_MAX 2048

/* True if no server could read the path as leading somewhere else. */
bool path_is_safe(const char *path, size_t length);

/* Whole segments count, and the query does not. A path that is not safe is under no prefix but "/". */
bool path_is_under(const char *path, const char *prefix);

/* Whether the name is one of a credential's hosts, or lies below one that is a wildcard. */
bool hosts_cover(const json_t *hosts, const char *name);

typedef struct Proxy {
        char host[254], login[256]; /* The login is "user:password", or empty. */
        uint16_t port;
} Proxy;

/* http://[user:password@]host:port, with %XX in the login. */
bool proxy_parse(const char *url, Proxy *ret);
