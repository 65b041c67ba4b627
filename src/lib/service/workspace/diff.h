/* diff.h: how a workspace's files have changed since one of its sandbox's checkpoints. */
#pragma once

#include "lib/service/workspace/workspace.h"

typedef struct DiffRequest {
        const char *checkpoint; /* As checkpoint_load() takes it. */
        const char *path;       /* A directory or a file. */
        const json_t *exclude;  /* Names to pass over. */
} DiffRequest;

/* Gives "files_changed"; "files", which describes the first of those; "diff", in the unified format;
 * "truncated"; and "warnings" if there were any. */
int workspace_diff(const Workspace *workspace, const DiffRequest *request, json_t **ret);
