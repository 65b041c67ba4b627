/* stored_bounds.h: reads the bounds that are in force for a key or for a sandbox. src/schema/keys.sql says
 * how they are stored. For a key or a sandbox that has none, each function gives bounds that allow
 * everything. */
#pragma once

#include "lib/service/access/bounds.h"
#include "lib/service/service.h"

/* The key may be NULL. */
int bounds_of_key(Caller *caller, const char *key, Bounds *bounds);

static inline int bounds_of_caller(Caller *caller, Bounds *bounds) {
        return bounds_of_key(caller, bounded_key_of(caller), bounds);
}

/* A sandbox keeps the bounds of the key that created it, whoever asks, and also after that key has ended. */
int bounds_of_sandbox(Caller *caller, const Uuid *sandbox, Bounds *bounds);

/* The profiles that the policy or one of the ceilings names, as bounds_check_network() takes them. */
int bounds_load_profiles(Caller *caller, const Bounds *bounds, const json_t *policy, json_t **ret);
