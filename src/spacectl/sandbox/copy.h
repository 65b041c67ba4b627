/* copy.h: files and directories between here and a sandbox. The local path "-" is standard input or output.
 */
#pragma once

#include "spacectl/client/api.h"

typedef struct Remote {
        Api *api;
        Id sandbox;
        const char *path;
        const char *user; /* May be NULL. */
} Remote;

int copy_in(const char *source, const Remote *target);
int copy_out(const Remote *source, const char *target);

/* Returns the route that uploads or downloads the path, with more of the query after it. The caller frees
 * it. */
char *remote_route(const Remote *remote, const char *verb, const char *more);

/* Calls a verb that only looks at the path, as api_look_up() does. */
int remote_look_up(const Remote *remote, const char *verb, json_t **ret);

/* Where a copy goes: in the target under its own name, if that is a directory, or else in its place. To be
 * freed. */
char *copy_destination(const char *source, const char *target, bool target_is_directory);
