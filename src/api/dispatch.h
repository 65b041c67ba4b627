/* dispatch.h: one origin serves guests' ports, the console and three APIs. This tells their requests apart.
 */
#pragma once

#include "api/router/request.h"

/* The HTTP server's handler. userdata is a Listener. */
void dispatch_request(HttpRequest *http, void *userdata);
