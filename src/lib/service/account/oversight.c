/* oversight.c: the few queries for sandboxes that are not scoped to the caller's organization. */
#include "lib/service/account/oversight.h"

#include "lib/model/sandbox.h"
#include "lib/rack/rack.h"

int oversight_list_sandboxes(Caller *caller, const Uuid *organization, const PageRequest *request,
                             PageRows *ret) {
        return page_fetch(
                caller, request,
                SQL("SELECT " SANDBOX_SUMMARY ", CASE WHEN $4 THEN rack_conditions(id) END AS in_rack "
                    "FROM sandboxes WHERE ($3::uuid IS NULL OR organization_id = $3) "
                    " AND state <> 'deleted' AND is_visible(api) "
                    " AND id < coalesce($1::uuid, 'ffffffff-ffff-ffff-ffff-ffffffffffff') "
                    "ORDER BY id DESC LIMIT $2",
                    request->after, request->limit + 1, uuid_or_null(organization), rack_own_node() != NULL),
                ret);
}

static int enter(Caller *caller, const char *noun, const Query *query) {
        auto_json json_t *row = NULL;

        int r = db_row(caller->service->db, &row, query);
        if (r == 0)
                return fail(&caller->fault, FAULT_NOT_FOUND, "there is no such %s", noun);
        return r < 0 ? r : uuid_parse(field_text(row, "organization_id"), &caller->principal.organization);
}

int oversight_enter_sandbox(Caller *caller, const Uuid *sandbox) {
        return enter(caller, "sandbox",
                     SQL("SELECT organization_id FROM sandboxes WHERE id = $1", sandbox->text));
}

int oversight_enter_operation(Caller *caller, const Uuid *operation) {
        return enter(caller, "operation",
                     SQL("SELECT organization_id FROM operations WHERE id = $1", operation->text));
}
