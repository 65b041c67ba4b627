/* lease.c: writes a sandbox's busy_until, which the worker's idle checks respect. It lapses by itself if this
 * process dies. */
#include "lib/service/guest/lease.h"

#define FIRST_DELAY (300 * MSEC)
#define RENEW_INTERVAL (15 * SEC)

/* A database that is away must not end a transfer that does not need it. */
static void write_lease(const Lease *lease) {
        (void) db_exec(lease->service->db,
                       SQL("UPDATE sandboxes SET accessed_at = now(), "
                           " busy_until = CASE WHEN $2 THEN now() + interval '45 seconds' END WHERE id = $1 "
                           "RETURNING set_config('synchronous_commit', 'off', true)",
                           lease->sandbox.text,
                           wait_list_count(&lease->service->leases, lease->sandbox.text) > 0));
}

void lease_begin(Lease *lease, Service *service, const Uuid *sandbox) {
        *lease = (Lease) { service, *sandbox, .renew_at = after(FIRST_DELAY) };
}

void lease_keep(Lease *lease) {
        if (monotonic() < lease->renew_at)
                return;

        if (!lease->entry.list)
                waiter_join(&lease->entry, &lease->service->leases, lease->sandbox.text);
        write_lease(lease);
        lease->renew_at = after(RENEW_INTERVAL);
}

void lease_done(Lease *lease) {
        if (!lease->entry.list)
                return;

        waiter_leave(&lease->entry);
        write_lease(lease);
}
