/* feed.c: the route for an organization's events, which gives them in pages or as a stream. */
#include "lib/service/account/feed.h"

#include <inttypes.h>

#include "api/native/account/handlers.h"
#include "api/native/page.h"
#include "api/native/sse.h"
#include "lib/model/event.h"

#define EVENTS_PER_QUERY 256

/* Takes the sequence to go on after from the Last-Event-ID header, or else from ?after=. With neither, it
 * leaves *position alone. A sequence beyond the last is from before a restore, or from another organization's
 * feed. */
static int parse_position(Call *call, int64_t last, int64_t *position) {
        const char *given = http_query(call->http, "after");
        Fault *fault = &call->caller.fault;

        if (http_header(call->http, "last-event-id")) {
                if (sse_last_event_id(call, position) < 0)
                        return FAULTED;
        } else if (given && parse_decimal(given, INT64_MAX, position) < 0)
                return fail_field(fault, FAULT_INVALID, "after",
                                  "after must be the sequence of an event, or 0");

        if (*position > last)
                return fail_field(fault, FAULT_INVALID, "after",
                                  "there is no such event yet: the last is %" PRId64, last);
        return 0;
}

/* Returns the number of events that it has sent. */
static int send_events(Sse *sse, int64_t *position) {
        auto_json json_t *events = NULL;

        int r = feed_read(&sse->call->caller, *position, EVENTS_PER_QUERY, &events);
        for_each_item(event, events) {
                *position = field_int(event, "sequence");
                sse_send(sse, field_text(event, "type"), *position, event_to_json(event));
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

        /* The first event gives the position, so that a client can resume even if no other event comes. */
        sse_begin(&sse);
        sse_send(&sse, "attached", position,
                 json_pack("{ss sI}", "type", "attached", "sequence", (json_int_t) position));
        while (r >= 0 && sse_await_change(&sse, &watcher)) {
                r = send_events(&sse, &position);
                watcher.signalled |= r == EVENTS_PER_QUERY;
        }
        return sse_end(&sse, r);
}

int handle_list_events(Call *call) {
        bool streams = sse_is_wanted(call), newest_first = false;
        auto_page PageRows page = {};
        PageRequest request;
        int64_t last;

        int r = page_begin(call, BY_SEQUENCE, &request);
        if (r >= 0)
                r = call_query_switch(call, "newest_first", &newest_first);
        if (r >= 0 && newest_first && (streams || http_query(call->http, "after")))
                return fail_field(&call->caller.fault, FAULT_INVALID, "newest_first",
                                  "newest_first is for pages, and cannot go with after");
        if (r >= 0)
                r = feed_last_sequence(&call->caller, &last);
        if (r < 0)
                return r;

        /* By default a stream has the events to come, and a list has all of them. */
        int64_t position = streams ? last : 0;
        r = parse_position(call, last, &position);
        if (r < 0)
                return r;
        if (streams)
                return stream_feed(call, position);

        r = newest_first ? feed_list_newest_first(&call->caller, &request, &page)
                         : feed_list(&call->caller, position, &request, &page);
        return r < 0 ? r : page_reply_rows(call, &request, &page, event_to_json);
}
