/* edit.h: changes a file by replacing an exact piece of its text. Every other byte stays as it was, whatever
 * the file's encoding. */
#pragma once

#include "lib/service/workspace/workspace.h"

#define EDITED_FILE_MAX (4 * MIB)

typedef struct Edit {
        const char *old_text; /* Not empty. */
        const char *new_text;
        bool replaces_all; /* Otherwise the old text must occur exactly once. */
} Edit;

typedef struct EditResult {
        size_t replacements;
        size_t line; /* Of the first. */
} EditResult;

/* A model writes a line's end as LF whatever the file has. So where the file has CRLF, both texts are taken
 * to mean that. */
int edit_apply(const Edit *edit, const Buffer *text, Buffer *out, EditResult *ret, Fault *fault);

/* The file keeps its mode, its owner and its links. */
int workspace_edit(const Workspace *workspace, const char *path, const Edit *edit, EditResult *ret);
