/* feed.c: reads an organization's events. */
#include "lib/service/account/feed.h"

#include "lib/model/event.h"

/* A bounded key, which is $4, gets the events about its own sandboxes. A sandbox's row outlasts them. */
#define SELECT_EVENTS                                                                                        \
        "SELECT * FROM events WHERE organization_id = $1 AND ($4::uuid IS NULL OR data->>'sandbox_id' IN ("  \
        " SELECT 'sbx_' || id FROM sandboxes WHERE owner_keys @> ARRAY[$4::uuid]))"

int feed_last_sequence(Caller *caller, int64_t *ret) {
        auto_json json_t *row = NULL;

        int r = events_publish(caller->service->db);
        if (r >= 0)
                r = db_row(caller->service->db, &row,
                           SQL("SELECT last_sequence FROM ledgers WHERE organization_id = $1",
                               organization_of(caller)));
        *ret = field_int(row, "last_sequence");
        return MIN(r, 0);
}

int feed_read(Caller *caller, int64_t sequence, int max, json_t **events) {
        int r = events_publish(caller->service->db);

        return r < 0 ? r
                     : db_rows(caller->service->db, events,
                               SQL(SELECT_EVENTS SEQUENCE_ASCENDS, organization_of(caller), sequence, max,
                                   bounded_key_of(caller)));
}

int feed_list(Caller *caller, int64_t sequence, const PageRequest *request, PageRows *ret) {
        int r = request->after ? parse_decimal(request->after, INT64_MAX, &sequence) : 0;
        if (r < 0)
                return r;

        return page_fetch(caller, request,
                          SQL(SELECT_EVENTS SEQUENCE_ASCENDS, organization_of(caller), sequence,
                              request->limit + 1, bounded_key_of(caller)),
                          ret);
}

int feed_list_newest_first(Caller *caller, const PageRequest *request, PageRows *ret) {
        return page_fetch(caller, request,
                          SQL(SELECT_EVENTS SEQUENCE_DESCENDS, organization_of(caller), request->after,
                              request->limit + 1, bounded_key_of(caller)),
                          ret);
}
