/* lease.c: see lease.h. */
#include "lib/service/lease.h"

#define FIRST_DELAY (300 * MSEC)
#define RENEW_INTERVAL (15 * SEC)

/* A database that is away must not end a transfer that does not need it. */
static void store(const Lease *lease) {
        (void) db_exec(lease->api->db,
                       SQL("UPDATE sandboxes SET accessed_at = now(), "
                           " busy_until = CASE WHEN $2 THEN now() + interval '45 seconds' END WHERE id = $1 "
                           "RETURNING set_config('synchronous_commit', 'off', true)",
                           lease->sandbox.text, keyed_count(&lease->api->leases, lease->sandbox.text) > 0));
}

void lease_begin(Lease *lease, Api *api, const Uuid *sandbox) {
        *lease = (Lease) { api, *sandbox, .renew_at = after(FIRST_DELAY) };
}

void lease_keep(Lease *lease) {
        if (monotonic() < lease->renew_at)
                return;

        if (!lease->entry.list)
                keyed_join(&lease->entry, &lease->api->leases, lease->sandbox.text);
        store(lease);
        lease->renew_at = after(RENEW_INTERVAL);
}

void lease_done(Lease *lease) {
        if (!lease->entry.list)
                return;

        keyed_leave(&lease->entry);
        store(lease);
}
