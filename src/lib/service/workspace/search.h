/* search.h: finds lines in a workspace's files, or the files themselves, with the guest's find and grep. */
#pragma once

#include "lib/service/workspace/workspace.h"

#define SEARCH_LINES_MAX 200

typedef struct Search {
        const char *path;      /* A directory or a file. */
        const char *pattern;   /* A POSIX extended regular expression. With NULL, files are listed. */
        const char *glob;      /* Optional. Of a file's name or, if it has a slash, of the end of its path. */
        const json_t *exclude; /* Names to pass over. */
        bool is_literal, ignores_case;
        int context; /* Lines before and after each match. */
} Search;

/* Gives "matches", which is text with a line for each, "truncated", and "warnings" if there were any. */
int workspace_search(const Workspace *workspace, const Search *search, json_t **ret);

/* The two halves of that, which need no guest. The command's path must be absolute, or from the directory in
 * which it will run. The second gives the matches, and sets the flag if it has left any out. */
json_t *search_command(const Search *search);
json_t *search_format(const Buffer *output, bool *is_cut);
