/* endpoint.h: where a server listens. */
#pragma once

#include <netdb.h>

#include "lib/base/cleanup.h"

#define LINK_PORT 7443
#define DATABASE_PORT 5432

typedef struct Endpoint {
        char host[256];
        int port;
} Endpoint;

DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

/* HOST, HOST:PORT, or an IPv6 address, which needs brackets to have a port. */
Endpoint endpoint_parse(const char *text, int default_port);

bool endpoint_equal(const Endpoint *a, const Endpoint *b);

/* False for a name. */
bool host_is_address(const char *host);
