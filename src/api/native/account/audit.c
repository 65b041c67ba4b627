/* audit.c: the route that lists the audit trail. */
#include "api/native/handlers.h"
#include "api/native/page.h"

static json_t *render_record(const json_t *row) {
        return json_merge(json_pick(row, "sequence", "created_at", "status", "resource_id"),
                          json_incref(field(row, "record")));
}

int handle_list_audit_log(Call *call) {
        Page page;

        int r = page_begin(call, BY_SEQUENCE, &page);
        return r < 0 ? r
                     : page_reply(
                               call, &page,
                               SQL("SELECT * FROM audit_log WHERE sequence < coalesce($1::bigint, 9223372036854775807) "
                                   "ORDER BY sequence DESC LIMIT $2",
                                   page.after, page.limit + 1),
                               render_record);
}
