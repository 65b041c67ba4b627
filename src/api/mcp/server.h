/* server.h: the Model Context Protocol at /mcp, over streamable HTTP. It keeps no session, and answers each
 * request with one JSON body. */
#pragma once

#include "api/router/request.h"

/* False, with nothing answered, if the request is for another path. */
bool mcp_serve(HttpRequest *http, const Listener *listener);
