/* workspace.h: a sandbox as a coding agent works in it: with one working directory, and in calls that must
 * end soon and may be cancelled.
 *
 * The files of this folder use only calls that the agent of every release has, and programs that both GNU and
 * BusyBox provide. */
#pragma once

#include "lib/service/service.h"

typedef struct Workspace {
        Caller *caller;
        Uuid sandbox;
        usec_t deadline; /* The call gives what it has by then. */

        /* The task must be woken when the answer changes. */
        bool (*is_cancelled)(void *userdata);
        void *userdata;
} Workspace;

/* Fails if the call was cancelled. */
int workspace_check(const Workspace *workspace);

/* Waits until the sandbox runs, and fails if the call was cancelled meanwhile. A wake can take long, so
 * whatever changes the sandbox begins with this. */
int workspace_enter(const Workspace *workspace);

/* Makes a path fit for the agent, which would take a relative one from the home directory. Here it starts
 * where commands do: in the template's working directory, or in the home directory if there is none. name is
 * the path's field, for a fault. The result is a JSON string. */
int workspace_resolve(const Workspace *workspace, const char *name, const char *path, json_t **ret);

/* Reads the whole of a file whose path is resolved, and fails if it has more than max bytes. */
int workspace_read(const Workspace *workspace, const json_t *path, size_t max, Buffer *ret);
