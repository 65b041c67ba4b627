/* capture.c: the steps that copy a sandbox as it runs, and that take it back to such a copy. The input of
 * each has the capture's ID in "capture", and "with_memory". A build may name a scratch "volume" to capture
 * in place of the disk, and the "image" that this shares most of its blocks with. */
#include "lib/model/admission.h"
#include "worker/operations/job_vm.h"
#include "worker/operations/steps.h"
#include "worker/snapshots/save.h"
#include "worker/storage/meter.h"

static int capture_disk(Job *job, const NewSnapshot *capture) {
        size_t drive = drive_of_volume(job->sandbox.volumes, field_text(job->operation.input, "volume"));

        int r = vm_save_drive(job->vm, drive, capture->id.text, &job->fault);
        return r < 0 ? r : snapshot_mark_ready(job->worker, &capture->id);
}

int step_capture(Job *job) {
        bool with_memory = field_bool(job->operation.input, "with_memory");
        Uuid id;

        /* A fork was admitted with its children, who should not wait for its measurement either. */
        bool is_fork = job->operation.verb == VERB_FORK;

        int r = uuid_parse(field_text(job->operation.input, "capture"), &id);
        if (r >= 0 && !is_fork && !job->is_retry)
                r = admit_capture(job->worker->db, &job->sandbox, &job->fault);
        if (r >= 0)
                r = sync_guest(job);
        if (r < 0)
                return r;

        /* If the guest did not sync, some of its writes are only in its memory. */
        if (job->message[0] && !with_memory)
                return fail(&job->fault, FAULT_RUNTIME, "%s", job->message);

        NewSnapshot capture = new_snapshot_of(&job->sandbox, id, SNAPSHOT_CAPTURE, with_memory);
        if (field(job->operation.input, "image")) {
                capture.parent = (Uuid) {};
                capture.image = field_text(job->operation.input, "image");
        }

        r = snapshot_begin(job->vm, &capture);
        if (r >= 0)
                r = with_memory ? snapshot_save(job->vm, &capture, ROOM_ABOVE_RESERVE, &job->fault)
                                : capture_disk(job, &capture);
        if (r >= 0)
                r = thaw_guest(job, &job->fault);
        if (r >= 0 && !is_fork)
                meter_snapshot(job->worker, &id);
        return r;
}

/* The row is written first, so that it never names memory which is newer than the disk. */
static int roll_back(Job *job) {
        const char *capture = field_text(job->operation.input, "capture");

        int r = job_record_rollback(job, capture, field_bool(job->operation.input, "with_memory"));
        return r < 0 ? r : vm_reset_disk(job->vm, capture, &job->fault);
}

int step_rollback(Job *job) {
        if (!field_bool(job->operation.input, "with_memory"))
                job->end_state = STATE_STOPPED;
        return roll_back(job);
}

int step_rollback_and_wake(Job *job) {
        int r = roll_back(job);

        /* The checkpoint may be of a larger shape than the one that the sandbox was admitted with. */
        if (r >= 0)
                r = job_admit(job);
        if (r < 0)
                return r;
        return job->sandbox.snapshot.text[0] ? step_restore(job) : boot_from_disk(job);
}
