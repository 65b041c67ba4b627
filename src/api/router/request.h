/* request.h: the parts of reading a request that the APIs and the port proxy share. */
#pragma once

#include "lib/base/text.h"
#include "lib/http/server.h"
#include "lib/service/service.h"

#define BODY_MAX (2 * MIB)

typedef struct Listener {
        Service *service;
        bool has_admin_routes;
        bool is_tls; /* space-ingress is in front of it. */
} Listener;

/* Makes the caller the holder of that API key. */
int request_authenticate(Caller *caller, const char *key);

/* Counts the request against its organization's rate limit. */
int request_count(Caller *caller);

/* A limit on the failures of one address at something that costs the node work. Begin an attempt before the
 * work; it fails with 429 if the address has no attempts left. An attempt that succeeds is not counted. */
int request_begin_attempt(Caller *caller, const HttpRequest *http, const char *what);
void request_attempt_succeeded(const HttpRequest *http, const char *what);

/* A client that has not been admitted (see http_admit()) may send only a few KiB, whatever the limit. */
int request_read_body(Caller *caller, HttpRequest *http, size_t limit, Buffer *ret);
/* For a body of any size. Returns 1, or 0 at its end. */
int request_read_piece(Caller *caller, HttpRequest *http, Buffer *piece);

/* Takes the Idempotency-Key, which is valid within the scope and stands for the request. Consumes both. */
int request_take_key(Caller *caller, const HttpRequest *http, json_t *scope, json_t *request);

/* Adds a Server-Timing header, for the request so far. */
void request_add_timing(HttpRequest *http);

/* The user of Basic authentication, or an empty name. */
typedef struct BasicUser {
        char text[257];
} BasicUser;
BasicUser request_basic_user(const HttpRequest *http);

/* The attach token among a WebSocket's subprotocols, or an empty name. */
Name attach_token_offered(const HttpRequest *http);

/* The Host, if it is safe to put in a URL; else "localhost". */
const char *request_host(const HttpRequest *http);
bool request_host_is_address(const HttpRequest *http);

/* What comes after "<port>-<id>." in a host name, with the Host's port; or NULL. It is the operator's domain
 * or else, for a client that has shown by its Host that it resolves names under .localhost, one of those. */
json_t *request_sandbox_domain(const Service *service, const HttpRequest *http);
/* The same for a browser on the client's machine, which resolves them whatever its system does. */
json_t *request_browser_domain(const Service *service, const HttpRequest *http);
