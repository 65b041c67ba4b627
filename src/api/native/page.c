/* page.c: see page.h. */
#include "api/native/page.h"

#include <inttypes.h>

#include "api/native/routes.h"
#include "lib/base/text.h"

#define LIMIT_DEFAULT 100
#define LIMIT_MAX 1000
#define LIMIT_ACCEPTED_MAX 65535
#define PAGE_SIZE_MAX (8 * MIB)

static bool is_position(PageOrder order, const char *text) {
        int64_t number;
        Uuid id;

        return order == BY_NAME ||
               (order == BY_ID ? uuid_parse(text, &id) : parse_decimal(text, INT64_MAX, &number)) >= 0;
}

int page_begin(Call *call, PageOrder order, Page *ret) {
        const char *limit = http_query(call->http, "limit"), *cursor = http_query(call->http, "cursor");
        Fault *fault = &call->caller.fault;

        *ret = (Page) { .order = order };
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

int page_reply(Call *call, const Page *page, const Query *query, json_t *(*render)(const json_t *row)) {
        auto_json json_t *rows = NULL, *items = json_array();
        size_t count = 0, size = 0;
        bool has_more = false;

        int r = db_first_rows(call->caller.service->db, &rows, &has_more, query);
        if (r < 0)
                return r;

        for (; count < json_array_size(rows) && count < (size_t) page->limit; count++) {
                auto_json json_t *item = render(json_array_get(rows, count));
                size += json_dumpb(item, NULL, 0, JSON_COMPACT);
                if (count > 0 && size > PAGE_SIZE_MAX)
                        break;
                if (json_array_append(items, item) < 0)
                        return -ENOMEM;
        }

        const json_t *last =
                has_more || count < json_array_size(rows) ? json_array_get(rows, count - 1) : NULL;
        const char *sequence = FORMAT("%" PRId64, field_int(last, "sequence"));
        return page_reply_items(call, TAKE_PTR(items),
                                last && page->order == BY_SEQUENCE
                                        ? sequence
                                        : field_text(last, page->order == BY_ID ? "id" : "name"));
}

int list_newest_first(Call *call, const char *statement, json_t *(*render)(const json_t *row)) {
        Page page;
        int r = page_begin(call, BY_ID, &page);
        return r < 0 ? r : page_reply(call, &page, SQL(statement, page.after, page.limit + 1), render);
}
