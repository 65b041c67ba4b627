/* page.h: the limit and the cursor of a list request, and its reply. */
#pragma once

#include "api/native/call.h"
#include "api/native/cursor.h"

typedef enum PageOrder {
        BY_ID,       /* The rows' "id", a UUID. */
        BY_SEQUENCE, /* "sequence", a number. */
        BY_NAME,     /* "name", any text. */
} PageOrder;

typedef struct Page {
        PageOrder order;
        int64_t limit;
        const char *after; /* NULL on the first page. */
        char position[CURSOR_POSITION_SIZE];
} Page;

int page_begin(Call *call, PageOrder order, Page *ret);

/* Runs a query for limit + 1 rows after the position, and replies with a page of them. Large rows make a
 * page shorter than its limit. */
int page_reply(Call *call, const Page *page, const Query *query, json_t *(*render)(const json_t *row));

/* Consumes the items. last is the position to go on from, or NULL on the last page. */
int page_reply_items(Call *call, json_t *items, const char *last);

/* The whole of a list by ID, for a statement that ends with NEWEST_FIRST. */
#define NEWEST_FIRST " WHERE $1::uuid IS NULL OR id < $1 ORDER BY id DESC LIMIT $2"
int list_newest_first(Call *call, const char *statement, json_t *(*render)(const json_t *row));

/* For a list by sequence, after a condition on $1. */
#define SEQUENCE_ASCENDS " AND sequence > coalesce($2::bigint, 0) ORDER BY sequence LIMIT $3"
#define SEQUENCE_DESCENDS                                                                                    \
        " AND sequence < coalesce($2::bigint, 9223372036854775807) ORDER BY sequence DESC LIMIT $3"
