/* dockerfile.h: turns a Dockerfile, which is untrusted, into a recipe as builder/build.h describes it. */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

/* What a FROM puts before the name of a template, to tell it from an image. */
#define TEMPLATE_SCHEME "template://"

/* arguments are the values for its ARGs, and context names the blob that COPY takes from. Both may be NULL. A
 * fault names the line. */
int dockerfile_parse(const char *text, const json_t *arguments, const char *context, json_t **ret,
                     Fault *fault);
