/* tree.h: a list of the files below a directory, each with a digest of its contents, and the comparison of
 * two such lists. A script in a guest makes the list, so it is hostile input. This module does no I/O. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/json.h"

#define TREE_FILES_MAX 100000

/* Anything but a directory. The texts point into the listing. */
typedef struct TreeFile {
        const char *path;     /* As find gave it, so it begins with the top. It need not be UTF-8. */
        const char *owner;    /* UID:GID */
        const char *contents; /* A file's digest or a link's target. NULL if there is none, or it is
                                 unreadable. */
        unsigned mode;
        int64_t size;
} TreeFile;

typedef struct Tree {
        TreeFile *files; /* By path. */
        size_t count;
} Tree;

void tree_done(Tree *tree);
#define auto_tree auto_cleanup(tree_done)

/* The command that writes the listing. The top must not begin with a dash, and need not exist. The command
 * fails if the top is on another file system than the path "disk" is. */
json_t *tree_command(const char *top, const char *disk, const json_t *exclude);

/* Changes the listing, which must outlive the tree. Fails with -EBADMSG, or -E2BIG for too many files. */
int tree_parse(Buffer *listing, Tree *ret);

/* One of the two is NULL for a file that was added or deleted. */
typedef struct TreeChange {
        const TreeFile *before, *after;
} TreeChange;

bool tree_change_alters_contents(TreeChange change);

/* Hands take() each change in the order of the paths, and stops at its first error. */
int tree_compare(const Tree *before, const Tree *after, int (*take)(TreeChange change, void *userdata),
                 void *userdata);
