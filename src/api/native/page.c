/* page.c: parses the parameters of a listing, and renders its pages. */
#include "api/native/page.h"

#include <inttypes.h>

#include "api/native/routes.h"
#include "lib/base/text.h"
#include "lib/task/offload.h"

#define LIMIT_DEFAULT 100
#define LIMIT_MAX 1000
#define LIMIT_ACCEPTED_MAX 65535
#define PAGE_SIZE_MAX (8 * MIB)

static_assert(CURSOR_POSITION_SIZE == PAGE_POSITION_SIZE);

static bool is_position(PageOrder order, const char *text) {
        int64_t number;
        Uuid id;

        return order == BY_NAME ||
               (order == BY_ID ? uuid_parse(text, &id) : parse_decimal(text, INT64_MAX, &number)) >= 0;
}

int page_begin(Call *call, PageOrder order, PageRequest *ret) {
        const char *limit = http_query(call->http, "limit"), *cursor = http_query(call->http, "cursor");
        Fault *fault = &call->caller.fault;

        *ret = (PageRequest) { .order = order };
        if (limit && parse_decimal(limit, LIMIT_ACCEPTED_MAX, &ret->limit) < 0)
                return fail_field(fault, FAULT_INVALID, "limit", "limit must be a whole number from 0 to %d",
                                  LIMIT_ACCEPTED_MAX);
        ret->limit = ret->limit == 0 ? LIMIT_DEFAULT : MIN(ret->limit, LIMIT_MAX);

        if (!cursor)
                return 0;
        if (cursor_decode(call->route->path, cursor, ret->position) < 0 || !is_position(order, ret->position))
                return fail_field(fault, FAULT_INVALID, "cursor",
                                  "cursor must be a next_cursor from this same list");

        ret->after = ret->position;
        return 0;
}

int page_reply_items(Call *call, json_t *items, const char *last) {
        return call_reply(call, json_pack("{so so}", "data", items, "next_cursor",
                                          last ? cursor_encode(call->route->path, last) : json_null()));
}

int page_reply_rows(Call *call, const PageRequest *request, const PageRows *page, RenderRow render) {
        auto_json json_t *items = json_array();
        size_t count = 0, size = 0;

        for (; count < json_array_size(page->rows); count++) {
                auto_json json_t *item = render(json_array_get(page->rows, count));
                size += offload_json_size(item);
                if (count > 0 && size > PAGE_SIZE_MAX)
                        break;
                if (json_array_append(items, item) < 0)
                        return -ENOMEM;
                task_yield();
        }

        if (!page->has_more && count == json_array_size(page->rows))
                return page_reply_items(call, TAKE_PTR(items), NULL);

        const json_t *last = json_array_get(page->rows, count - 1);
        return page_reply_items(call, TAKE_PTR(items),
                                request->order == BY_SEQUENCE
                                        ? FORMAT("%" PRId64, field_int(last, "sequence"))
                                        : field_text(last, request->order == BY_ID ? "id" : "name"));
}

int page_serve(Call *call, PageOrder order, int (*list)(Caller *, const PageRequest *, PageRows *),
               RenderRow render) {
        auto_page PageRows page = {};
        PageRequest request;

        int r = page_begin(call, order, &request);
        if (r >= 0)
                r = list(&call->caller, &request, &page);
        return r < 0 ? r : page_reply_rows(call, &request, &page, render);
}
