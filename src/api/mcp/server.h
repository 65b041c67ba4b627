/* server.h: the Model Context Protocol at /mcp, over streamable HTTP. It keeps no session, and answers each
 * request with one JSON body. */
#pragma once

#include "api/router/wire_format.h"

extern const WireFormat mcp_format;
