/* recent.c: a bounded set, made of two tables. Names go into the newer, and when that is full the older is
 * dropped. */
#include "lib/base/recent.h"

#define TABLE_SIZE 16384

void recent_add(RecentSet *set, const char *name) {
        recent_add_with_note(set, name, "");
}

void recent_add_with_note(RecentSet *set, const char *name, const char *note) {
        if (!set->newer || json_object_size(set->newer) >= TABLE_SIZE) {
                json_decref(set->older);
                set->older = set->newer;
                set->newer = json_object();
        }
        (void) json_object_set_new_nocheck(set->newer, name, json_string_nocheck(note));
}

const char *recent_note(const RecentSet *set, const char *name) {
        return field_text(set->newer, name) ?: field_text(set->older, name);
}

void recent_remove(RecentSet *set, const char *name) {
        (void) json_object_del(set->newer, name);
        (void) json_object_del(set->older, name);
}

bool recent_has(const RecentSet *set, const char *name) {
        return recent_note(set, name);
}
