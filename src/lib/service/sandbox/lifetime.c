/* lifetime.c: changes a sandbox's lifetime, and tells its worker to look at the new end. */
#include "lib/service/sandbox/lifetime.h"

#define OWN_ROW " idle_check_at = now() WHERE id = $1 AND organization_id = $2 "
#define TELL_WORKER " RETURNING pg_notify('idle_changed', '')"

int lifetime_set_end(Caller *caller, const Uuid *sandbox, int64_t seconds, bool only_later) {
        return db_exec(caller->service->db,
                       SQL("UPDATE sandboxes SET ends_at = now() + $3::bigint * interval '1 second', "
                           " lifetime = coalesce(lifetime, '{\"action\": \"delete\"}') "
                           "  || jsonb_build_object('seconds', $3::bigint), " OWN_ROW
                           " AND (NOT $4 OR ends_at < now() + $3 * interval '1 second')" TELL_WORKER,
                           sandbox->text, organization_of(caller), seconds, only_later));
}

int lifetime_set_next_run(Caller *caller, const Uuid *sandbox, int64_t seconds) {
        return db_exec(
                caller->service->db,
                SQL("UPDATE sandboxes SET lifetime = lifetime || jsonb_build_object('seconds', $3::bigint) "
                    "WHERE id = $1 AND organization_id = $2",
                    sandbox->text, organization_of(caller), seconds));
}

int lifetime_set_retention(Caller *caller, const Uuid *sandbox, int64_t seconds) {
        return db_exec(
                caller->service->db,
                SQL("UPDATE sandboxes SET lifetime = coalesce(lifetime, '{}') "
                    "  || jsonb_build_object('paused_seconds', nullif($3::bigint, -1)), "
                    " ends_at = CASE WHEN state NOT IN ('suspended', 'stopped') THEN ends_at "
                    "  ELSE updated_at + nullif($3, -1) * interval '1 second' END, " OWN_ROW TELL_WORKER,
                    sandbox->text, organization_of(caller), MAX(seconds, -1)));
}
