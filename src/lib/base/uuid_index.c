/* uuid_index.c: libc's balanced tree, with the text of each Uuid as its key. */
#include "lib/base/uuid_index.h"

#include <search.h>

static int compare(const void *a, const void *b) {
        return strcmp(a, b);
}

int uuid_index_add(UuidIndex *index, Uuid *member) {
        char **found = tsearch(member->text, &index->root, compare);

        return !found ? -ENOMEM : *found == member->text ? 0 : -EEXIST;
}

void uuid_index_remove(UuidIndex *index, const Uuid *member) {
        if (uuid_index_find(index, member->text, 0) == member)
                (void) tdelete(member->text, &index->root, compare);
}

void *uuid_index_find(const UuidIndex *index, const char *id, size_t member_offset) {
        char **found = tfind(id, &index->root, compare);

        return found ? *found - member_offset : NULL;
}
