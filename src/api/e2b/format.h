/* format.h: the E2B API, as the router sees it. */
#pragma once

#include "api/router/wire_format.h"
#include "lib/http/server.h"

/* SPACE serves the E2B API below this. Here each route is both there and at the root. */
#define E2B_PREFIX "/e2b/api"

extern const WireFormat e2b_format;

/* The same with only the routes of envd, which are all that a sandbox's own host name serves. */
extern const WireFormat envd_format;

bool e2b_has_prefix(const HttpRequest *http);

/* Whether a request that no route matches seems to come from an E2B SDK, and should be refused in its words.
 */
bool e2b_is_sdk_request(const HttpRequest *http);

/* routes.c */
extern const Route *const *const e2b_route_tables[], *const *const envd_route_tables[];
