/* capture.c: the steps that copy a sandbox as it runs, and that take it back to such a copy. */

#include "worker/operations/new_vm.h"
#include "worker/operations/steps.h"
#include "worker/snapshots/save.h"

/* The input has the new capture's ID, and with_memory. */
int step_capture(Job *job) {
        const json_t *input = field(job->operation, "input");
        bool with_memory = field_bool(input, "with_memory");
        /* An import makes its image on a drive of its own. */
        size_t drive = field_bool(json_array_get(job->vm->volumes, 0), "is_scratch");
        Uuid id;

        int r = uuid_parse(field_text(input, "capture"), &id);
        if (r >= 0)
                r = sync_guest(job);
        if (r >= 0 && job->message[0] && !with_memory)
                return fail(&job->fault, FAULT_RUNTIME, "%s", job->message);
        if (r >= 0)
                r = snapshot_begin(job->vm, &id, job->sandbox,
                                   with_memory ? SNAPSHOT_CAPTURE : SNAPSHOT_CAPTURE_OF_DISK);
        if (r >= 0)
                r = with_memory ? snapshot_save(job->vm, &id, job->sandbox, ROOM_ABOVE_RESERVE, &job->fault)
                                : vm_save_drive(job->vm, drive, id.text, &job->fault);
        if (r >= 0 && !with_memory)
                r = db_exec(job->worker->db, SQL("UPDATE snapshots SET ready = true WHERE id = $1", id.text));
        return r < 0 ? r : thaw_guest(job, &job->fault);
}

/* The input has the capture's ID and with_memory. The row comes first: a new try does the rest again. */
int step_rollback(Job *job) {
        const json_t *input = field(job->operation, "input");
        bool with_memory = field_bool(input, "with_memory");

        int r = job_record_rollback(job, field_text(input, "capture"), with_memory);
        if (r >= 0)
                r = vm_reset_disk(job->vm, field_text(input, "capture"), &job->fault);
        if (!with_memory)
                job->falls_short_in = "stopped";
        return r;
}

int step_rollback_and_wake(Job *job) {
        int r = step_rollback(job);

        /* The checkpoint may be of a larger shape than the sandbox has now. */
        job->falls_short_in = NULL;
        if (r >= 0)
                r = job_admit(job);
        return r < 0 ? r : field(job->sandbox, "snapshot_id") ? step_restore(job) : boot_from_disk(job);
}

/* Any other snapshot in the row is older than the disk. */
const char *undo_rollback(Job *job) {
        return field_is(job->sandbox, "snapshot_id", field_text(field(job->operation, "input"), "capture"))
                       ? undo_to_suspended(job)
                       : undo_to_stopped(job);
}

int step_set_checkpoint_policy(Job *job) {
        return job_record_checkpoint_policy(job, field(job->operation, "input"));
}
