/* outline.h: the little that must be known of a Dockerfile besides what the engine reports: the templates
 * that it starts from, and whether it has a command of its own. It judges nothing, since the engine does. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/json.h"

typedef struct Outline {
        /* The file for the engine, with the same lines. Those end in a bare line feed, and each template has
         * the name of an image. */
        Buffer text;
        json_t *templates;   /* Each has its "reference", and that "name". */
        json_t *first_image; /* The first base that is neither a stage nor a template, or NULL. */

        /* Whether the target, or a stage that it descends from, has a CMD or an ENTRYPOINT; a HEALTHCHECK. */
        bool sets_command, sets_check;
} Outline;

void outline_done(Outline *outline);

/* The arguments, which are the values for its ARGs, and the target may be NULL. */
int outline_read(const char *text, const json_t *arguments, const char *target, Outline *ret);
