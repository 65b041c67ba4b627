/* format.h: the native API, as the router sees it. */
#pragma once

#include "api/router/wire_format.h"

extern const WireFormat native_format;
