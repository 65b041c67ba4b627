/* ports.h: which port of which sandbox a request is for, and who may reach it. */
#pragma once

#include "api/router/call.h"
#include "lib/service/guest/ports.h"

#define PORTS_PREFIX "/ports/"

typedef enum Routing {
        ROUTED_BY_HOST,    /* <port>-<id>.<domain> */
        ROUTED_BY_LOGIN,   /* The same name as the user of Basic authentication. */
        ROUTED_BY_PATH,    /* /ports/<port>-<id>/ */
        ROUTED_BY_HEADERS, /* E2b-Sandbox-Id and E2b-Sandbox-Port. */
} Routing;

typedef struct PortAddress {
        Routing routing;
        Uuid sandbox;
        int port;
        size_t prefix_length; /* Of the target. */
} PortAddress;

/* The two URLs of a port of the call's sandbox, as this client can reach them. The second is NULL if the
 * operator has no wildcard DNS. */
json_t *port_path_url(const Call *call, int port);
json_t *port_host_url(const Call *call, int port);
json_t *port_url_under(const Call *call, int port, const char *domain, const char *path);

/* False if the request names no port. */
bool port_address_find(const HttpRequest *http, PortAddress *ret);

/* Checks the request's credentials and forwards it. Answers, or fails with nothing answered. */
int port_serve(Caller *caller, HttpRequest *http, const PortAddress *address);
