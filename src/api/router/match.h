/* match.h: matches a path against a template such as "/sandboxes/{sandbox_id}:pause". */
#pragma once

#include "lib/base/macro.h"

typedef struct PathMatch {
        size_t count;
        struct {
                char name[32];
                char value[256]; /* Empty if it was too long. */
        } parameters[2];
} PathMatch;

/* A parameter is not empty, and ends at a slash or a colon. */
bool path_match(const char *template, const char *path, PathMatch *ret);
