/* scopes.h: what a key may do. A scope is "area:level", and includes the lower levels of its area. */
#pragma once

#include "lib/base/json.h"

#define SCOPE_AREAS 7

/* Zero-initialised, it allows everything. */
typedef struct Scopes {
        bool is_limited;
        uint8_t levels[SCOPE_AREAS];
} Scopes;

/* Takes an array of scopes, or NULL for no limit. Those that a later release made are passed over. */
Scopes scopes_parse(const json_t *names);

/* For authorize(), which everything else asks. wanted has scopes with a space between them. */
bool scopes_allow(const Scopes *scopes, const char *wanted);
