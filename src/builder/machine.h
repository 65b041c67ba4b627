/* machine.h: the hidden sandboxes of a build. */
#pragma once

#include "builder/build.h"
#include "lib/service/guest/channel.h"

/* Creates one from a whole manifest, with its apps and its size. */
int machine_create(Build *build, const json_t *manifest, Uuid *ret);

/* Boots one from a manifest's disk alone, as root and with no apps. */
int machine_boot(Build *build, const json_t *manifest, Uuid *ret);

/* Gives the build a sandbox of the stock template, with an empty file system mounted at the path. A
 * capture of this sandbox takes that file system, and not its root. */
int machine_create_for_import(Build *build, const char *path);

/* Does nothing if the ID is empty, and empties it otherwise. */
void machine_delete(Build *build, Uuid *sandbox);

/* Boots the build's sandbox from the manifest so far, unless it has one. */
int machine_ensure(Build *build);

/* Captures the build's sandbox, and makes that the manifest's image. */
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
