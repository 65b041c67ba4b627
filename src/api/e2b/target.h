/* target.h: what the query and the file names of a request to the E2B API say. */
#pragma once

#include "api/e2b/call.h"

/* Adds the pairs of a listing's "metadata", which may be NULL, to the filter. */
int e2b_metadata_parse(const char *given, json_t *filter, Fault *fault);

/* The name of a file in a form, in place. */
void e2b_filename_unescape(char *name);
