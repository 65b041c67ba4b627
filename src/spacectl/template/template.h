/* template.h: what the commands for templates share. */
#pragma once

#include "spacectl/cli/options.h"

typedef struct TemplatePath {
        char text[400];
} TemplatePath;

/* The route of the template that the first argument names: the organization's own, or with --shared
 * everyone's. */
int template_path(const Options *options, TemplatePath *ret);

/* Shows a build's log until it ends, and fails unless it succeeds. Returns -EINTR, with nothing reported,
 * after a signal. ret gets the build, and may be NULL. */
int build_follow(Api *api, const TemplatePath *template, const Id *build, FILE *log, bool as_json,
                 json_t **ret);
