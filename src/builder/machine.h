/* machine.h: the hidden sandboxes of a build. */
#pragma once

#include "builder/build.h"
#include "lib/service/guest/channel.h"

/* Creates one from a whole manifest, with its apps and its size. */
int machine_create(Build *build, const json_t *manifest, Uuid *ret);

/* Makes the build guest the build's sandbox. image/image.h says what it is. */
int machine_create_guest(Build *build, int64_t disk_mib);

/* Does nothing if the ID is empty, and empties it otherwise. */
void machine_delete(Build *build, Uuid *sandbox);

/* Boots the build's sandbox from the manifest so far, unless it has one. */
int machine_ensure(Build *build);

/* Captures the build's sandbox, and makes that the manifest's image. */
int machine_capture(Build *build, bool with_memory);

/* Captures it with that input, which it consumes, and makes that the image of any manifest. */
int machine_capture_as(Build *build, json_t *manifest, int64_t disk_mib, json_t *input);

/* Consumes the agent's "start". What the command prints is logged, or its standard output kept. Returns its
 * exit code; what it leaves running is killed. */
int machine_run(Build *build, json_t *start, Buffer *output);

/* One call to a helper of the agent. Consumes the arguments. */
int machine_ask(Build *build, const char *name, json_t *arguments);

/* The same for one that may take as long as a command. */
int machine_await(Build *build, const char *name, json_t *arguments);

/* The same for one that takes an upload. */
int machine_send_blob(Build *build, const char *name, json_t *arguments, const char *hash);

/* Both write a file as root. */
int machine_write(Build *build, const char *path, const char *data, size_t size);
int machine_write_blob(Build *build, const char *path, const char *hash);
