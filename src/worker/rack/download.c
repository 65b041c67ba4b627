/* download.c: downloads a parcel after its parent, and waits for the repair of one that is damaged. */
#include "worker/rack/download.h"

#include "lib/base/log.h"
#include "lib/rack/rack.h"
#include "worker/snapshots/image.h"

#define REPAIR_TIMEOUT (2 * MINUTE)

static int ensure_local_locked(Worker *worker, const char *name, Fault *fault);

/* -EUCLEAN if this parcel is damaged. -EBADMSG is about an ancestor, whose repair has been waited for
 * already. */
static int download(Worker *worker, const json_t *parcel, Fault *fault) {
        const char *name = field_text(parcel, "name"), *parent = field_text(parcel, "parent");
        auto_waiter Waiter parent_lock = {};
        int r = 0;

        if (parent) {
                waiter_lock(&parent_lock, &worker->pool_locks, parent);
                r = ensure_local_locked(worker, parent, fault);
        }
        if (r >= 0)
                r = holding_record(worker, name);
        if (r < 0)
                return r;

        r = parcel_call_store(worker, STORE_METHOD("Get"), parcel, NULL, fault);

        /* The operator may have put the objects of a damaged parcel back. */
        if (r >= 0 && field_is(parcel, "state", "damaged"))
                (void) parcel_mark_ready(worker, parcel, NULL);
        if (r != -EBADMSG)
                return r;

        log_warning("Cannot get %s: %s", name, fault->message);
        (void) db_exec(worker->db,
                       SQL("UPDATE parcels SET state = 'damaged' WHERE id = $1 AND state = 'ready'",
                           field_text(parcel, "id")));
        return -EUCLEAN;
}

/* Waits for another node to upload the directory again, as long as one is alive that may have it. Returns 1
 * once that has happened. */
static int await_repair(Worker *worker, const char *name) {
        for (usec_t deadline = after(REPAIR_TIMEOUT); monotonic() < deadline; task_sleep(SEC)) {
                int r = parcel_is_stored(worker, name);
                if (r != 0)
                        return r;

                r = db_exec(
                        worker->db,
                        SQL("SELECT FROM nodes WHERE id <> $1 AND is_alive(nodes) "
                            " AND ($2::uuid IS NULL OR id IN (SELECT node_id FROM holdings WHERE id = $2))",
                            worker->node.text, snapshot_id_in(name)));
                if (r <= 0)
                        return r;
        }
        return 0;
}

/* The caller holds the name's lock. */
static int ensure_local_locked(Worker *worker, const char *name, Fault *fault) {
        const json_t *stock = stock_template(worker, startswith(name, "templates/"));
        auto_json json_t *parcel = NULL;

        if (stock)
                return image_ensure_local(worker, stock, fault);
        if (pool_has(name))
                return 0;

        for (bool may_retry = true;; may_retry = false) {
                /* The order puts a ready parcel before a damaged one. */
                int r = db_row(worker->db, &parcel,
                               SQL("SELECT * FROM parcels WHERE name = $1 AND state IN ('ready', 'damaged') "
                                   "ORDER BY state DESC",
                                   name));
                if (r == 0)
                        return fail(fault, FAULT_UNAVAILABLE, "%s is neither on this node nor in the store",
                                    name);
                if (r >= 0)
                        r = download(worker, parcel, fault);
                if (r != -EUCLEAN)
                        return r;
                if (!may_retry || await_repair(worker, name) <= 0)
                        return -EBADMSG;
                *fault = (Fault) {};
        }
}

int parcel_ensure_local(Worker *worker, const char *name, Fault *fault) {
        auto_waiter Waiter lock = {};

        if (!rack_own_node())
                return 0;

        waiter_lock(&lock, &worker->pool_locks, name);
        return ensure_local_locked(worker, name, fault);
}

int snapshot_ensure_local(Worker *worker, const char *id, Fault *fault) {
        auto_json json_t *row = NULL;

        if (!rack_own_node())
                return 0;

        int r = db_row(
                worker->db, &row,
                SQL("SELECT 'kits/' || kit AS kit FROM snapshots WHERE id = $1 AND kit NOT IN ('', $2)", id,
                    worker->kit));
        if (r > 0)
                r = parcel_ensure_local(worker, field_text(row, "kit"), fault);
        return r < 0 ? r : parcel_ensure_local(worker, SNAPSHOT_NAME(id), fault);
}
