/* feed.c: an organization's events, in pages or as a stream. */
#include <inttypes.h>

#include "api/native/handlers.h"
#include "api/native/page.h"
#include "api/native/sse.h"
#include "lib/model/event.h"

#define EVENTS_PER_QUERY 256
#define SELECT_EVENTS "SELECT * FROM events WHERE organization_id = $1"

int last_event(Caller *caller, int64_t *ret) {
        auto_json json_t *row = NULL;

        int r = events_publish(caller->service->db);
        if (r >= 0)
                r = db_row(caller->service->db, &row,
                           SQL("SELECT last_sequence FROM ledgers WHERE organization_id = $1",
                               organization_of(caller)));
        *ret = field_int(row, "last_sequence");
        return MIN(r, 0);
}

/* Leaves it alone if the request names none. One past the end is from before a restore, or another feed's. */
static int take_position(Call *call, int64_t last, int64_t *position) {
        const char *given = http_query(call->http, "after");
        Fault *fault = &call->caller.fault;

        if (http_header(call->http, "last-event-id") && sse_last_event_id(call, position) < 0)
                return FAULTED;
        if (!http_header(call->http, "last-event-id") && given &&
            parse_decimal(given, INT64_MAX, position) < 0)
                return fail_field(fault, FAULT_INVALID, "after",
                                  "after must be the sequence of an event, or 0");
        if (*position > last)
                return fail_field(fault, FAULT_INVALID, "after",
                                  "there is no such event yet: the last is %" PRId64, last);
        return 0;
}

static int send_since(Sse *sse, int64_t *position) {
        Caller *caller = &sse->call->caller;
        auto_json json_t *rows = NULL;

        int r = events_publish(caller->service->db);
        if (r >= 0)
                r = db_rows(caller->service->db, &rows,
                            SQL(SELECT_EVENTS SEQUENCE_ASCENDS, organization_of(caller), *position,
                                EVENTS_PER_QUERY));
        for_each_item(row, rows) {
                *position = field_int(row, "sequence");
                sse_send(sse, field_text(row, "type"), *position, event_to_json(row));
        }
        return r;
}

static int stream_feed(Call *call, int64_t position) {
        const char *organization = organization_of(&call->caller);
        auto_sse Sse sse = {};

        int r = sse_reserve(&sse, call, organization);
        if (r < 0)
                return r;

        auto_waiter Waiter watcher;
        waiter_join(&watcher, &call->caller.service->watchers, organization);
        watcher.signalled = true;

        /* So that a client which has had no event can resume all the same. */
        sse_begin(&sse);
        sse_send(&sse, "attached", position,
                 json_pack("{ss sI}", "type", "attached", "sequence", (json_int_t) position));
        while (r >= 0 && sse_await_change(&sse, &watcher)) {
                r = send_since(&sse, &position);
                watcher.signalled |= r == EVENTS_PER_QUERY;
        }
        return sse_end(&sse, r);
}

int handle_list_events(Call *call) {
        const char *organization = organization_of(&call->caller);
        bool newest_first = false;
        int64_t last;
        Page page;

        int r = page_begin(call, BY_SEQUENCE, &page);
        if (r >= 0)
                r = call_query_switch(call, "newest_first", &newest_first);
        if (r >= 0 && newest_first && (sse_is_wanted(call) || http_query(call->http, "after")))
                return fail_field(&call->caller.fault, FAULT_INVALID, "newest_first",
                                  "newest_first is for pages, and cannot go with after");
        if (r >= 0)
                r = last_event(&call->caller, &last);
        if (r < 0)
                return r;

        int64_t position = sse_is_wanted(call) ? last : 0;
        r = take_position(call, last, &position);
        if (r < 0 || sse_is_wanted(call))
                return r < 0 ? r : stream_feed(call, position);

        if (newest_first)
                return page_reply(
                        call, &page,
                        SQL(SELECT_EVENTS SEQUENCE_DESCENDS, organization, page.after, page.limit + 1),
                        event_to_json);
        if (page.after)
                (void) parse_decimal(page.after, INT64_MAX, &position);
        return page_reply(call, &page,
                          SQL(SELECT_EVENTS SEQUENCE_ASCENDS, organization, position, page.limit + 1),
                          event_to_json);
}
