/* router.h: takes a request to one of the APIs through the checks of its route, and on to its handler. */
#pragma once

#include "api/router/call.h"

bool router_has_route(const WireFormat *format, const HttpRequest *http);

/* Always answers. The address is that of the sandbox which the request's host or headers name, or NULL. */
void router_serve(const WireFormat *format, HttpRequest *http, const Listener *listener,
                  const PortAddress *address);
