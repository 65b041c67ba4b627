/* target.h: what the path, the query and the file names of a request to the E2B API say. */
#pragma once

#include "api/e2b/call.h"

/* Leaves what stands for the pattern's wildcards in the call's names. It takes the target as it was sent,
 * since a template's name may hold an escaped slash. */
bool e2b_target_matches(Call *call, const char *pattern, const char *target);

/* Adds the pairs of a listing's "metadata", which may be NULL, to the filter. */
int e2b_metadata_parse(const char *given, json_t *filter, Fault *fault);

/* The name of a file in a form, in place. */
void e2b_filename_unescape(char *name);
