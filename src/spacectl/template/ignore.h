/* ignore.h: the patterns of a .dockerignore. */
#pragma once

#include "lib/base/json.h"

/* Adds the text's patterns to the array. Cuts the text up, which may be NULL. */
int ignore_parse(char *text, json_t *patterns);

/* The last pattern that matches the path, or a directory above it, decides. */
bool ignore_covers(const json_t *patterns, const char *path);

/* If so, something below an ignored directory may still be wanted. */
bool ignore_has_exceptions(const json_t *patterns);

/* The path without its first name. */
const char *after_slash(const char *path);
