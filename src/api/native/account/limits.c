/* limits.c: an organization's quotas and its rate limit. admit() and request_count() enforce them. */
#include "api/native/handlers.h"

static int reply_with_limits(Call *call, const Query *query) {
        auto_json json_t *row = NULL;

        int r = db_row(call->caller.service->db, &row, query);
        if (r == 0)
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such organization");
        return r < 0 ? r : call_reply(call, TAKE_PTR(row));
}

int handle_get_limits(Call *call) {
        return reply_with_limits(
                call,
                SQL("SELECT limits, organization_use(id, NULL) AS used FROM organizations WHERE id = $1",
                    call->id.text[0] ? call->id.text : organization_of(&call->caller)));
}

int handle_put_limits(Call *call) {
        if (field(call->body, "request_burst") && !field(call->body, "requests_per_second"))
                return fail_field(&call->caller.fault, FAULT_INVALID, "request_burst",
                                  "request_burst needs requests_per_second");

        rate_forget(call->id.text);
        return reply_with_limits(call, SQL("UPDATE organizations SET limits = $2 WHERE id = $1 "
                                           "RETURNING limits, organization_use(id, NULL) AS used",
                                           call->id.text, call->body));
}
