/* page.h: the native API's form of a listing: the parameters "limit" and "cursor", and a reply of "data" and
 * "next_cursor". */
#pragma once

#include "api/native/call.h"
#include "api/native/cursor.h"
#include "lib/service/page.h"

typedef json_t *(*RenderRow)(const json_t *row);

int page_begin(Call *call, PageOrder order, PageRequest *ret);

/* Replies with the rows that the service gave. Large items make the page shorter than that. */
int page_reply_rows(Call *call, const PageRequest *request, const PageRows *page, RenderRow render);

/* The whole handler of a listing that has no other parameters. */
int page_serve(Call *call, PageOrder order, int (*list)(Caller *, const PageRequest *, PageRows *),
               RenderRow render);

/* For items that are not rows. Consumes them. last is the position to go on from, or NULL on the last page.
 */
int page_reply_items(Call *call, json_t *items, const char *last);
