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

/* Each item is written out and freed before the next is rendered, since a whole page as a tree takes many
 * times the memory of its text. Returns how many of the rows fit. */
static ssize_t write_items(Buffer *text, const json_t *rows, RenderRow render) {
        size_t count = 0;

        for (; count < json_array_size(rows); count++) {
                auto_large_json json_t *item = render(json_array_get(rows, count));
                size_t size_before = text->size;

                if (!item || buffer_append_text(text, count > 0 ? "," : "") < 0 ||
                    offload_buffer_append_json(text, item) < 0)
                        return -ENOMEM;
                if (count > 0 && text->size > PAGE_SIZE_MAX) {
                        text->size = size_before;
                        break;
                }
                task_yield();
        }
        return (ssize_t) count;
}

static json_t *cursor_after(const Call *call, PageOrder order, const json_t *row) {
        return cursor_encode(call->route->path, order == BY_SEQUENCE
                                                        ? FORMAT("%" PRId64, field_int(row, "sequence"))
                                                        : field_text(row, order == BY_ID ? "id" : "name"));
}

int page_reply_rows(Call *call, const PageRequest *request, const PageRows *page, RenderRow render) {
        auto_buffer Buffer text = {};

        ssize_t count = buffer_append_text(&text, "{\"data\":[") < 0 ? -ENOMEM
                                                                     : write_items(&text, page->rows, render);
        if (count < 0)
                return (int) count;

        bool is_last = !page->has_more && (size_t) count == json_array_size(page->rows);
        auto_json json_t *cursor =
                is_last ? json_null()
                        : cursor_after(call, request->order, json_array_get(page->rows, (size_t) count - 1));

        if (buffer_append_text(&text, "],\"next_cursor\":") < 0 || buffer_append_json(&text, cursor) < 0 ||
            buffer_append_text(&text, "}") < 0)
                return -ENOMEM;

        request_add_timing(call->http);
        return http_respond_text_within_budget(call->http, call->route->status, &text);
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
