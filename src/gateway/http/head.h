/* head.h: the fields of a request or a response, in any version of HTTP. */
#pragma once

#include <strings.h>

#include "lib/base/buffer.h"
#include "lib/netpolicy/rules.h"
#include "lib/netpolicy/token.h"

#define HEAD_SIZE_MAX (64 * KIB)

/* A head holds each name and each value, followed by a NUL. The parsers let no NUL or line end into
 * either. */
typedef Buffer Head;

typedef struct Field {
        const char *name, *value;
} Field;

/* A name or a value may come in parts, and head_end_part() follows the last. -E2BIG at the limit. */
int head_add_part(Head *head, const void *data, size_t size);
int head_end_part(Head *head);

/* Moves the cursor to the next field, or returns false. An empty cursor is before the first. */
bool head_next(const Head *head, Field *cursor);
#define for_each_field(cursor, head) for (Field cursor = {}; head_next((head), &(cursor));)

/* The first value with that name, or NULL. ret_count may be NULL. */
const char *head_get(const Head *head, const char *name, size_t *ret_count);
