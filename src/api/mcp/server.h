/* server.h: the Model Context Protocol at /mcp, over streamable HTTP. It keeps nothing between requests. */
#pragma once

#include "api/router/wire_format.h"

extern const WireFormat mcp_format;
