/* apply.h: turns the settings into the files in /run that the node's programs read. They are written anew at
 * every boot. */
#pragma once

#include "lib/node/node.h"

/* Writes the files. That is enough at a boot, before those programs have started. */
int apply_files(const json_t *settings, Fault *fault);

/* Writes the files on a running node, and restarts the services whose settings differ. */
int apply_change(const json_t *before, const json_t *settings, Fault *fault);
