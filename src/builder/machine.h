/* machine.h: the hidden sandboxes of a build. */
#pragma once

#include "builder/build.h"
#include "lib/service/guest/channel.h"

/* From a whole manifest, with its apps and its size. */
int machine_create(Build *build, const json_t *manifest, Uuid *ret);

/* From a manifest's disk alone. */
int machine_boot(Build *build, const json_t *manifest, Uuid *ret);

/* Makes the build's own a stock guest with an empty file system at the path. That is what a capture takes. */
int machine_create_for_import(Build *build, const char *path);

/* Accepts an empty ID, and leaves one. */
void machine_delete(Build *build, Uuid *sandbox);

/* Makes sure that the build's own runs. */
int machine_ensure(Build *build);

/* Captures the build's own, and makes that the manifest's image. */
int machine_capture(Build *build, bool with_memory);

/* Consumes the agent's "start". What the command prints is logged, or its standard output kept. Returns its
 * exit code; what it leaves running is killed. */
int machine_run(Build *build, json_t *start, Buffer *output);

/* One call to a helper of the agent. Consumes the arguments. */
int machine_ask(Build *build, const char *name, json_t *arguments);

/* Sends an upload into a call that is open. */
int machine_send_blob(Build *build, Channel *channel, const char *hash);

/* Writes a file, from the blob or else the data. */
int machine_write(Build *build, const char *path, const char *blob, const Buffer *data);
