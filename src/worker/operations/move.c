/* move.c: how a sandbox that has no VM goes from one node of a rack to another.
 *
 * The old node uploads a snapshot that has all of the sandbox's files, and gives the row to the new node with
 * that snapshot in arrives_from. The new node downloads it before the first operation that needs the disk. A
 * wake on another node and a fence set arrives_from in the database, and are served here in the same way. */
#include "worker/operations/steps.h"
#include "worker/rack/download.h"
#include "worker/rack/upload.h"
#include "worker/snapshots/save.h"

/* A stopped sandbox has no snapshot, so one is made of its disk and its volumes. */
static int save_drives(Job *job, const Uuid *id) {
        NewSnapshot snapshot = new_snapshot_of(&job->sandbox, *id, SNAPSHOT_SANDBOX, false);

        int r = snapshot_begin(job->vm, &snapshot);
        if (r >= 0)
                r = vm_save_stopped(job->vm, id->text, &job->fault);
        return r < 0 ? r : snapshot_mark_ready(job->worker, id);
}

/* Gives the snapshot in the object store that has the sandbox's files, or an empty ID if it has no files. */
static int upload_files(Job *job, Uuid *ret) {
        const Sandbox *sandbox = &job->sandbox;

        /* If it has not even arrived here yet, its files are in the store already. */
        if (sandbox->state == STATE_FAILED || sandbox->arrives_from.text[0]) {
                *ret = sandbox->state == STATE_FAILED ? (Uuid) {} : sandbox->arrives_from;
                return 0;
        }

        *ret = sandbox->state == STATE_STOPPED ? uuid_new() : sandbox->snapshot;
        int r = sandbox->state == STATE_STOPPED ? save_drives(job, ret) : ret->text[0] ? 0 : -EINVAL;
        return r < 0 ? r : parcel_upload(job->worker, SNAPSHOT_NAME(ret->text), &job->fault);
}

/* The step only chooses the node. job_finish() gives the sandbox to it, in the transaction that ends the
 * operation, since this worker may not write the row afterwards. */
int step_move(Job *job) {
        auto_json json_t *row = NULL;
        Move move = {};

        int r = upload_files(job, &move.snapshot);
        if (r >= 0)
                r = db_row(job->worker->db, &row,
                           SQL("SELECT node, needs FROM sandboxes, "
                               " wish_to_move(sandboxes, $2::uuid, "
                               "  id IN (SELECT id FROM resident_sandboxes WHERE node_id = $3)) AS needs, "
                               " choose_node(needs) AS node "
                               "WHERE id = $1 AND node <> $3 AND room_after(node, needs) >= 0",
                               job->sandbox.id.text, uuid_or_null(&move.snapshot), job->worker->node.text));
        if (r == 0)
                return fail(&job->fault, FAULT_FULL, "no other node that can run it has room for it");
        if (r >= 0)
                r = uuid_parse(field_text(row, "node"), &move.node);
        if (r < 0)
                return r;

        move.shape = shape_of(field(row, "needs"));
        job->move = move;
        return 0;
}

/* The verb exists so that a drain can wait for the download, which fetch_remote_files() has done by now. */
int step_arrive(Job *) {
        return 0;
}

static int receive_drives(Job *job) {
        Uuid snapshot = job->sandbox.arrives_from;
        auto_waiter Waiter lock = {};

        int r = snapshot_ensure_local(job->worker, snapshot.text, &job->fault);
        if (r < 0)
                return r;

        waiter_lock(&lock, &job->worker->pool_locks, ARRIVALS_LOCK);
        r = vm_reset_disk(job->vm, snapshot.text, &job->fault);
        return r < 0 ? r : job_record_arrival(job);
}

int fetch_remote_files(Job *job) {
        Verb verb = job->operation.verb;

        /* A rollback replaces the disk, so it needs only its capture. */
        if (IS_ONE_OF(verb, VERB_ROLLBACK, VERB_ROLLBACK_AND_WAKE))
                return snapshot_ensure_local(job->worker, field_text(job->operation.input, "capture"),
                                             &job->fault);
        if (!job->sandbox.arrives_from.text[0])
                return 0;
        if (verb_has(verb, VERB_NEEDS_DISK))
                return receive_drives(job);
        if (verb != VERB_DELETE || !job->sandbox.volumes)
                return 0;

        /* The volumes outlive the sandbox, so a delete fetches them. It goes ahead if they are lost
         * for good. */
        int r = receive_drives(job);
        if (r != -EBADMSG)
                return r;

        job->fault = (Fault) {};
        return 0;
}
