/* capture.h: a capture is a copy of a running sandbox: its disk, and perhaps its memory. Forks, checkpoints
 * and templates are all made of captures, and the worker removes one when nothing refers to it any more. */
#pragma once

#include "lib/service/sandbox/sandboxes.h"

/* The input of an operation that makes that capture, or that goes back to it. */
json_t *capture_input(const Uuid *capture, bool with_memory);

/* The manifest of a sandbox that is made from a capture of this one. */
json_t *manifest_of_capture(const Sandbox *sandbox, const Uuid *capture, bool with_memory);

/* sandbox_lock_queue(), which also refuses a sandbox that has volumes. */
int capture_lock(Caller *caller, const Uuid *id, Verb verb, Sandbox *sandbox);

/* The same, and it wakes the sandbox if its idle policy allows. Returns 1 if it has queued a wake. */
int capture_admit(Caller *caller, const Uuid *id, Verb verb, Sandbox *sandbox);

/* Takes a capture_input(), and returns when the capture is made. Something must refer to it first, or it is
 * removed at once. */
int sandbox_capture(Caller *caller, const Uuid *id, const json_t *input);

/* Makes a running sandbox, as it is now, a release of the template. Without a name, the template is new. */
int template_capture(Caller *caller, const Uuid *sandbox, const char *name, const json_t *tags,
                     bool with_memory, json_t **ret_template);

/* The "id", "name" and newest "tag" of the templates that were made so. Each filter may be NULL. */
int captured_templates_list(Caller *caller, const Uuid *source, const char *name, const char *tag,
                            const PageRequest *request, PageRows *ret);
