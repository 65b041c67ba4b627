/* lifetime.c: changes a sandbox's lifetime, and tells its worker to look at the new end. */
#include "lib/service/sandbox/lifetime.h"

#include "lib/service/activity/admission.h"
#include "lib/service/sandbox/within_bounds.h"

#define OWN_ROW " idle_check_at = now() WHERE id = $1 AND" SANDBOX_IN_SCOPE(2, 3)
#define TELL_WORKER " RETURNING pg_notify('idle_changed', '')"

static int admit_time(Caller *caller, const Uuid *sandbox, int64_t seconds) {
        int r = sandbox_check_limit(caller, sandbox, BOUND_LIFETIME, seconds);

        return r < 0 ? r : activity_admit_change(caller, sandbox);
}

int lifetime_set_end(Caller *caller, const Uuid *sandbox, int64_t seconds, bool only_later) {
        int r = admit_time(caller, sandbox, seconds);
        if (r < 0)
                return r;

        return db_exec(caller->service->db,
                       SQL("UPDATE sandboxes SET ends_at = now() + $4::bigint * interval '1 second', "
                           " lifetime = '{\"action\": \"delete\"}' || coalesce(lifetime, '{}') "
                           "  || jsonb_build_object('seconds', $4::bigint), " OWN_ROW
                           " AND (NOT $5 OR ends_at < now() + $4 * interval '1 second')" TELL_WORKER,
                           sandbox->text, CALLER_SCOPE(caller), seconds, only_later));
}

/* A lifetime without "seconds" is only a retention or what bounds have added, and the sandbox still has no
 * timeout. */
int lifetime_set_next_run(Caller *caller, const Uuid *sandbox, int64_t seconds) {
        int r = admit_time(caller, sandbox, seconds);
        if (r < 0)
                return r;

        return db_exec(
                caller->service->db,
                SQL("UPDATE sandboxes SET lifetime = lifetime || jsonb_build_object('seconds', $4::bigint) "
                    "WHERE id = $1 AND" SANDBOX_IN_SCOPE(2, 3)
                    "AND lifetime ? 'seconds'",
                    sandbox->text, CALLER_SCOPE(caller), seconds));
}

int lifetime_set_retention(Caller *caller, const Uuid *sandbox, int64_t seconds) {
        int r = admit_time(caller, sandbox, seconds);
        if (r < 0)
                return r;

        return db_exec(
                caller->service->db,
                SQL("UPDATE sandboxes SET lifetime = coalesce(lifetime, '{}') "
                    "  || jsonb_build_object('paused_seconds', nullif($4::bigint, -1)), "
                    " ends_at = CASE WHEN state NOT IN ('suspended', 'stopped') THEN ends_at "
                    "  ELSE updated_at + nullif($4, -1) * interval '1 second' END, " OWN_ROW TELL_WORKER,
                    sandbox->text, CALLER_SCOPE(caller), MAX(seconds, -1)));
}
