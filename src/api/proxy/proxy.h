/* proxy.h: passes one HTTP request to a port of a guest, upgrades included.
 * Invariant: no credential of the node reaches the guest, and its content never acts on the API's origin. */
#pragma once

#include "lib/http/server.h"
#include "lib/service/guest/channel.h"

typedef struct Forward {
        Caller *caller;
        HttpRequest *http;
        Uuid sandbox;
        int port;

        const char *target; /* For the guest. */
        /* The Host for the guest. NULL gives "localhost:<port>", which development servers insist on. */
        const char *host;
        const char *prefix; /* What was taken off the front of the target; may be NULL. */
        bool has_own_origin;
        bool uses_tls;
        bool skips_loopback;      /* A server that listens only there is not reached. */
        bool routes_by_login;     /* The Authorization header named the port. */
        const char *debugger_url; /* If set, what replaces the origin of the URLs in a browser's /json
                                     documents. */

        const char *token; /* The key or token that admitted the request, which the guest must not see; or
                              NULL. */

        /* Asked again whenever the sandbox changes. */
        bool (*is_allowed)(void *userdata);
        void *userdata;
} Forward;

/* Answers, or fails with nothing answered. "Upgrade: tcp" is answered here, and gives the port's raw bytes.
 */
int proxy_forward(const Forward *forward);

/* Only connects to the port. The E2B SDKs look for the words of the fault that a closed port gives. */
int proxy_dial(Channel *channel, const Forward *forward);

/* Drops the prefix of a target, and leaves a path. To be freed. */
char *proxy_strip_prefix(const char *target, size_t length);
