/* watch.h: watches directories for changes. It is only for helpers, since nothing but their exit frees a
 * Watch. */
#pragma once

#include "lib/base/json.h"

typedef struct Watch {
        bool recursive;
        const json_t *excluded; /* Globs, for the paths to leave out and the directories not to enter. */
        /* kind is created, modified, removed, renamed or chmod; or overflow, with no path. */
        void (*report)(struct Watch *watch, const char *root, const char *path, const char *kind);
        void *userdata;

        int fd;
        json_t *directories; /* By watch descriptor: the root, and the path below it. */
        json_t *found;       /* What was reported on being found, and may still be in inotify's queue. */
        uint32_t hidden_move;
} Watch;

int watch_add_root(Watch *watch, const char *root);
/* Reports what has happened, and does not wait. */
void watch_drain(Watch *watch);

/* A glob with no slash is matched against each name in the path, and any other against the whole path. */
bool path_matches_any(const char *path, const json_t *globs);
