/* uuid_index.h: finds a struct by the Uuid inside it, in logarithmic time. The index owns nothing: it points
 * at that member, which must neither move nor change until it is removed. */
#pragma once

#include "lib/base/uuid.h"

/* Zero-initialised, it is empty. */
typedef struct UuidIndex {
        void *root;
} UuidIndex;

/* Fails with -EEXIST if another struct has that ID. */
int uuid_index_add(UuidIndex *index, Uuid *member);

/* Accepts a member that is not in the index. */
void uuid_index_remove(UuidIndex *index, const Uuid *member);

/* Evaluates to the struct of that type whose member has the ID, or to NULL. */
#define UUID_INDEX_FIND(index, id, type, member)                                                             \
        ((type *) uuid_index_find((index), (id), offsetof(type, member)))
void *uuid_index_find(const UuidIndex *index, const char *id, size_t member_offset);
