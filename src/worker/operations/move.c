/* move.c: the steps by which a sandbox at rest leaves one node, and arrives on another. */
#include "lib/rack/rack.h"
#include "worker/operations/steps.h"
#include "worker/rack/parcels.h"
#include "worker/rack/uploads.h"
#include "worker/snapshots/save.h"

static int save_disks(Job *job, Uuid *ret) {
        *ret = uuid_new();

        int r = snapshot_begin(job->vm, ret, job->sandbox, SNAPSHOT_OF_STOPPED);
        if (r >= 0)
                r = vm_save_stopped(job->vm, ret->text, &job->fault);
        return r < 0 ? r
                     : db_exec(job->worker->db,
                               SQL("UPDATE snapshots SET ready = true WHERE id = $1", ret->text));
}

static int store_files(Job *job, Uuid *ret) {
        if (field_is(job->sandbox, "state", "failed") || uuid_parse(job_text(job, "arrives_from"), ret) >= 0)
                return 0;

        int r = field_is(job->sandbox, "state", "stopped") ? save_disks(job, ret)
                                                           : uuid_parse(job_text(job, "snapshot_id"), ret);
        return r < 0 ? r : parcel_store(job->worker, SNAPSHOT_NAME(ret->text), &job->fault);
}

/* The end of the job hands it over. */
int step_move(Job *job) {
        auto_json json_t *row = NULL;
        Move move = {};

        int r = store_files(job, &move.origin);
        if (r >= 0)
                r = db_row(
                        job->worker->db, &row,
                        SQL("SELECT node, wish FROM sandboxes, wish_to_move(sandboxes, nullif($2, '')::uuid, id IN (SELECT id FROM resident_sandboxes WHERE node_id = $3)) AS wish, "
                            " choose_node(wish) AS node WHERE id = $1 AND node <> $3 AND room_after(node, wish) >= 0",
                            job_text(job, "id"), move.origin.text, job->worker->node.text));
        if (r == 0)
                return fail(&job->fault, FAULT_FULL, "no other node that can run it has room for it");
        if (r >= 0)
                r = uuid_parse(field_text(row, "node"), &move.node);

        move.shape = shape_of(field(row, "wish"));
        if (r >= 0)
                job->move = move;
        return r;
}

int step_arrive(Job *) {
        return 0;
}

static int arrive(Job *job, const char *snapshot) {
        auto_waiter Waiter lock = {};

        int r = snapshot_provide(job->worker, snapshot, &job->fault);
        if (r < 0)
                return r;

        waiter_lock(&lock, &job->worker->pool_locks, ARRIVALS);
        r = vm_reset_disk(job->vm, snapshot, &job->fault);
        return r < 0 ? r : job_record_arrival(job);
}

int gather_files(Job *job) {
        const char *verb = field_text(job->operation, "verb"), *origin = job_text(job, "arrives_from");

        if (STR_IN_SET(verb, "rollback", "rollback_and_wake"))
                return snapshot_provide(job->worker, field_text(field(job->operation, "input"), "capture"),
                                        &job->fault);
        if (!origin || STR_IN_SET(verb, "update", "grow", "move", "enable_snapshots", "disable_snapshots"))
                return 0;
        if (!streq(verb, "delete"))
                return arrive(job, origin);

        /* Its volumes outlive it, unless they are lost for good. */
        int r = job->vm->volumes ? arrive(job, origin) : 0;
        if (r == -EBADMSG)
                job->fault = (Fault) {};
        return r == -EBADMSG ? 0 : r;
}
