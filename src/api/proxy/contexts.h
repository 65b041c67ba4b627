/* contexts.h: the only calls to the code interpreter that need no token.
 *
 * The E2B SDKs send their token when they run code, but not when they list, create, restart or delete a
 * context. Anyone who has seen one of the sandbox's URLs can therefore make those four calls, so they are
 * recognized exactly and bounded here, outside the guest. That also covers the interpreters in old
 * snapshots. */
#pragma once

#include "api/proxy/proxy.h"

/* Whether the request is one of the four calls, and nothing more: no upgrade, no query, and a small body only
 * where the call has one. The target is the one that the guest would get. */
bool is_context_call(const HttpRequest *http, const char *target);

/* Forwards such a call for a caller who has no token, if it is within the sandbox's bounds. */
int context_call_forward(const Forward *forward, int64_t sandbox_memory_mib);
