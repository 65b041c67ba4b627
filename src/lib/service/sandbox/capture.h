/* capture.h: copies of a running sandbox. */
#pragma once

#include "lib/service/service.h"

/* Makes a running sandbox, as it is now, a release of the template. */
int template_capture(Caller *caller, const Uuid *sandbox, const char *name, const json_t *tags,
                     bool with_memory, json_t **ret_template);

/* What a capture of that row of sandboxes is to a sandbox that is made from it. */
json_t *manifest_of_capture(const json_t *sandbox, const Uuid *capture, bool with_memory);

/* Something must refer to the capture first, or it is removed. */
int sandbox_capture(Caller *caller, const Uuid *sandbox, const Uuid *capture, bool with_memory);
