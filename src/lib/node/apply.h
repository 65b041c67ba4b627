/* apply.h: settings as the files in /run that the node's programs read. They are written anew at every boot.
 */
#pragma once

#include "lib/node/node.h"

/* For the boot, before those programs have started. */
int apply_files(const json_t *settings, Fault *fault);

/* The same on a running node, which restarts what the difference concerns. */
int apply_change(const json_t *before, const json_t *settings, Fault *fault);
