/* imports.h: the templates that creates get by naming an image. Each is an ordinary template of the caller's
 * organization, whose name follows from the image's, and which the schema's evict_imports() may delete. */
#pragma once

#include "lib/service/sandbox/create.h"

typedef struct Import {
        Name template;
        Uuid build; /* Empty if there is nothing to wait for. */
} Import;

/* Starts the image's import, unless that runs or has succeeded. The login and the resources may be NULL. */
int import_begin(Caller *caller, const char *image, const json_t *login, const json_t *resources,
                 Import *ret);

/* Returns when the template is ready, and fails with its build. The wait's timeout does not apply. */
int import_await(Caller *caller, const Import *import, const CapacityWait *wait);
