/* page.h: keyset paging, which every listing of the service layer uses. How a position reaches the client and
 * comes back, as a cursor or a token, is each API's business. */
#pragma once

#include "lib/service/service.h"

#define PAGE_POSITION_SIZE 256

/* The column that a listing is sorted by. Its value in a page's last row is the position to go on from. */
typedef enum PageOrder {
        BY_ID,       /* "id", a UUID. */
        BY_SEQUENCE, /* "sequence", a number. */
        BY_NAME,     /* "name", any text. */
} PageOrder;

typedef struct PageRequest {
        PageOrder order;
        int64_t limit;     /* At least 1. */
        const char *after; /* NULL on the first page. Otherwise it points to the position below. */
        char position[PAGE_POSITION_SIZE];
} PageRequest;

typedef struct PageRows {
        json_t *rows; /* At most as many as the limit, and at least one if more follow. */
        bool has_more;
} PageRows;

void page_rows_done(PageRows *page);
#define auto_page auto_cleanup(page_rows_done)

/* Runs a query that selects request->limit + 1 rows after request->after. The extra row only shows that more
 * follow. A page whose rows would pass the bound on a result's memory is cut short, so this must not run in a
 * transaction. */
int page_fetch(Caller *caller, const PageRequest *request, const Query *query, PageRows *ret);

/* The endings of such queries. The first takes the position as $1 and the count as $2. The others follow a
 * condition on $1, and take them as $2 and $3. */
#define NEWEST_FIRST " WHERE $1::uuid IS NULL OR id < $1 ORDER BY id DESC LIMIT $2"
#define SEQUENCE_ASCENDS " AND sequence > coalesce($2::bigint, 0) ORDER BY sequence LIMIT $3"
#define SEQUENCE_DESCENDS                                                                                    \
        " AND sequence < coalesce($2::bigint, 9223372036854775807) ORDER BY sequence DESC LIMIT $3"
