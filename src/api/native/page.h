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

/* Runs a query for limit + 1 rows after the position, and replies with a page of them. */
int page_reply(Call *call, const Page *page, const Query *query, json_t *(*render)(const json_t *row));

/* Consumes the items. last is the position to go on from, or NULL on the last page. */
int page_reply_items(Call *call, json_t *items, const char *last);
