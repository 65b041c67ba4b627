/* audit.c: the route that lists the audit trail. */
#include "api/native/account/handlers.h"
#include "api/native/page.h"
#include "lib/service/account/audit_log.h"

static json_t *render_record(const json_t *row) {
        return json_merge(json_pick(row, "sequence", "created_at", "status", "resource_id"),
                          json_incref(field(row, "record")));
}

int handle_list_audit_log(Call *call) {
        return page_serve(call, BY_SEQUENCE, audit_log_list, render_record);
}
