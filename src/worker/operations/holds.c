/* holds.c: follows space-hostd's view of the pool, and copies it into the database. */
#include "worker/operations/holds.h"

#include "lib/base/log.h"
#include "worker/operations/job_vm.h"
#include "worker/operations/runner.h"
#include "worker/warm/refill.h"

#define RETRY_DELAY (2 * SEC)
#define POOL_COLUMNS "size_mib, free_mib, reserve_mib, is_low, held_vms, state_size_mib, state_free_mib"

static int record_pool(Worker *worker) {
        const json_t *pool = worker->pool;

        return db_exec(worker->db,
                       SQL("INSERT INTO pool_status AS had (node_id, " POOL_COLUMNS ") "
                           "VALUES ($1, $2, $3, $4, $5, $6, $7, $8) "
                           "ON CONFLICT (node_id) DO UPDATE SET (" POOL_COLUMNS
                           ") = ($2, $3, $4, $5, $6, $7, $8) "
                           "WHERE to_jsonb(had) - 'crowded_by' <> to_jsonb(excluded) - 'crowded_by'",
                           worker->node.text, field_int(pool, "size_mib"), field_int(pool, "free_mib"),
                           field_int(pool, "reserve_mib"), field_bool(pool, "is_low"),
                           (int64_t) json_array_size(field(pool, "held")), field_int(pool, "state_size_mib"),
                           field_int(pool, "state_free_mib")));
}

/* Updates one row at a time, so that no order of row locks can deadlock with a batch of operations. Spares
 * and the VMs that build base snapshots may be held too, and have no row. */
static int record_holds(Worker *worker) {
        auto_json json_t *rows = NULL;

        int r = db_rows(
                worker->db, &rows,
                SQL("SELECT id, true AS is_recorded FROM sandboxes "
                    " WHERE node_id = $1 AND held_since IS NOT NULL UNION ALL "
                    "SELECT id, false FROM sandboxes "
                    " WHERE held_since IS NULL AND id IN (SELECT jsonb_array_elements_text($2)::uuid)",
                    worker->node.text, field(worker->pool, "held")));
        for_each_item(row, rows) {
                const char *id = field_text(row, "id");
                bool is_recorded = field_bool(row, "is_recorded");

                if (is_recorded && hold_is_released(worker, id))
                        runner_notify(worker, id);
                else if (r >= 0 && !is_recorded)
                        r = db_exec(worker->db,
                                    SQL("UPDATE sandboxes SET held_since = now(), updated_at = now() "
                                        "WHERE id = $1 AND node_id = $2 AND is_resident(state)",
                                        id, worker->node.text));
        }
        return r;
}

/* WatchPool replies when the pool's state differs from the revision that it is given. */
static int follow_once(Worker *worker) {
        auto_reply IpcReply reply = {};
        auto_json json_t *crowding = NULL;
        bool was_low = pool_is_low(worker);

        int r = db_row(
                worker->db, &crowding,
                SQL("SELECT jsonb_agg(id) AS machines FROM pool_status, unnest(crowded_by) AS crowder, "
                    " LATERAL (SELECT id FROM sandboxes WHERE organization_id = crowder AND node_id = $1 "
                    "  AND is_resident(state) OFFSET 0) AS own "
                    "WHERE node_id = $1",
                    worker->node.text));
        if (r >= 0)
                r = host_call(HOSTD_METHOD("WatchPool"),
                              json_pack("{sO* sO*}", "revision", field(worker->pool, "revision"), "crowding",
                                        field(crowding, "machines")),
                              &reply, &(Fault) {});
        if (r < 0)
                return r;

        json_decref(worker->pool);
        worker->pool = TAKE_PTR(reply.body);
        if (pool_is_low(worker) != was_low)
                refill_now(worker);

        r = record_pool(worker);
        recurring_task_trigger(&worker->crowding_check);
        return r < 0 ? r : record_holds(worker);
}

static void follow(void *worker) {
        for (;;) {
                int r = follow_once(worker);
                if (r < 0) {
                        log_errno(r, "Cannot record the state of the pool, and will try again");
                        task_sleep(RETRY_DELAY);
                }
        }
}

int holds_start(Worker *worker) {
        return task_spawn(follow, worker, NULL);
}

bool hold_is_released(const Worker *worker, const char *sandbox) {
        return worker->pool && !array_has_text(field(worker->pool, "held"), sandbox);
}

int hold_record_release(Job *job) {
        Fault fault = {};

        /* The hold may have cut an operation short, and left the vCPUs paused or the guest's processes
         * frozen. */
        int r = job->sandbox.state == STATE_PAUSED ? vm_pause(job->vm, &fault) : thaw_guest(job, &fault);
        if (r < 0 && vm_blame_hold(job->vm, &fault))
                return -ENOSPC;
        if (r < 0)
                log_warning("The sandbox %s is released, but %s", job->sandbox.id.text, fault.message);
        return job_record_release(job);
}
