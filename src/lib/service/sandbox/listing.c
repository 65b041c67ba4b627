/* listing.c: the queries that list sandboxes. They go by created_at and not by ID, because a sandbox from a
 * warm pool takes the ID of a VM that was started earlier. */
#include "lib/service/sandbox/listing.h"

#include "lib/rack/rack.h"
#include "lib/service/guest/idle_clocks.h"

int sandboxes_list(Caller *caller, const PageRequest *request, PageRows *ret) {
        idle_clocks_flush(caller->service->idle_clocks, organization_of(caller));
        return page_fetch(
                caller, request,
                SQL("SELECT " SANDBOX_SUMMARY ", CASE WHEN $5 THEN rack_conditions(id) END AS in_rack "
                    "FROM sandboxes WHERE" SANDBOX_IN_SCOPE(1, 2)
                    "AND state <> 'deleted' AND is_visible(api) "
                    " AND (created_at, id) < (coalesce(sandbox_created_at($3), 'infinity'), coalesce($3, $1)) "
                    "ORDER BY created_at DESC, id DESC LIMIT $4",
                    CALLER_SCOPE(caller), request->after, request->limit + 1, rack_own_node() != NULL),
                ret);
}

int sandbox_describe(Caller *caller, const Uuid *id, Sandbox *sandbox) {
        idle_clocks_flush(caller->service->idle_clocks, id->text);

        int r = sandbox_fetch(caller->service->db, sandbox,
                              SQL("SELECT " SANDBOX_SUMMARY
                                  ", CASE WHEN $4 THEN rack_conditions(id) END AS in_rack "
                                  "FROM sandboxes WHERE id = $1 AND" SANDBOX_IN_SCOPE(2, 3)
                                  "AND state <> 'deleted' AND is_visible(api)",
                                  id->text, CALLER_SCOPE(caller), rack_own_node() != NULL));
        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such sandbox") : MIN(r, 0);
}

int sandboxes_search(Caller *caller, const SandboxFilter *filter, const PageRequest *request, PageRows *ret) {
        Timestamp started_after = timestamp_format(filter->started_after);

        return page_fetch(
                caller, request,
                SQL("SELECT * FROM (SELECT " SANDBOX_SUMMARY ", " PENDING_VERBS " FROM sandboxes "
                    " WHERE" SANDBOX_IN_SCOPE(1, 10)
                    "AND state <> 'deleted' AND is_visible(api)) AS own "
                    "WHERE state NOT IN ('deleting', 'failed') AND NOT pending ? 'delete' AND metadata @> $2 "
                    " AND CASE WHEN state IN ('pausing', 'paused', 'suspending', 'suspended', 'stopping', 'stopped') "
                    "  THEN $3::boolean ELSE $4::boolean END "
                    " AND template = coalesce($5, template) AND coalesce(started_at, created_at) > $6 "
                    " AND ($7::uuid IS NULL OR CASE WHEN $8 THEN (created_at, id) > (sandbox_created_at($7), $7) "
                    "  ELSE (created_at, id) < (sandbox_created_at($7), $7) END) "
                    "ORDER BY CASE WHEN $8 THEN (created_at, id) END, created_at DESC, id DESC LIMIT $9",
                    organization_of(caller), filter->metadata, filter->wants_asleep, filter->wants_awake,
                    filter->template, started_after.text, request->after, filter->is_oldest_first,
                    request->limit + 1, bounded_key_of(caller)),
                ret);
}

int sandbox_list_transitions(Caller *caller, const Uuid *id, const PageRequest *request, PageRows *ret) {
        int r = sandbox_require(caller, id);
        if (r < 0)
                return r;

        return page_fetch(caller, request,
                          SQL("SELECT * FROM sandbox_transitions WHERE sandbox_id = $1" SEQUENCE_ASCENDS,
                              id->text, request->after, request->limit + 1),
                          ret);
}

/* What an earlier VM had open is closed by now. */
int sandbox_load_network_counters(Caller *caller, const Sandbox *sandbox, json_t **row) {
        return db_row(
                caller->service->db, row,
                SQL("SELECT tcp_total_connections, tcp_denied_connections, bytes_forwarded, "
                    " CASE generation WHEN $2 THEN tcp_active_connections END AS tcp_active_connections, "
                    " CASE generation WHEN $2 THEN udp_active_mappings END AS udp_active_mappings "
                    "FROM network_counters WHERE sandbox_id = $1",
                    sandbox->id.text, sandbox->generation));
}
