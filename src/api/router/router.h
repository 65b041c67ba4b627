/* router.h: one origin serves guests' ports, the E2B API and the native API. This tells their requests apart.
 */
#pragma once

#include "lib/http/server.h"

/* The HTTP server's handler. userdata is a Listener. */
void route_request(HttpRequest *http, void *userdata);
