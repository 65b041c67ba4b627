/* recent.h: a set of names of bounded size, which forgets those that have not been added for longest. */
#pragma once

#include "lib/base/json.h"

/* Zero-initialised, it is empty. */
typedef struct RecentSet {
        json_t *newer, *older;
} RecentSet;

void recent_add(RecentSet *set, const char *name);

/* The same, with a text that recent_note() gives back, or NULL once the name is forgotten. */
void recent_add_with_note(RecentSet *set, const char *name, const char *note);
const char *recent_note(const RecentSet *set, const char *name);

void recent_remove(RecentSet *set, const char *name);
bool recent_has(const RecentSet *set, const char *name);
