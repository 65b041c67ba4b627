/* undo.c: what becomes of a sandbox whose step has failed. Nothing here reports a failure of its own, since
 * the operation already has the fault that its owner needs to see. */
#include "worker/operations/job_vm.h"
#include "worker/operations/steps.h"

SandboxState undo_to_failed(Job *job) {
        (void) vm_remove(job->vm, &(Fault) {});
        return STATE_FAILED;
}

SandboxState undo_to_stopped(Job *job) {
        (void) vm_kill(job->vm, &(Fault) {});
        return STATE_STOPPED;
}

SandboxState undo_to_suspended(Job *job) {
        (void) vm_kill(job->vm, &(Fault) {});
        return job->sandbox.snapshot.text[0] ? STATE_SUSPENDED : STATE_STOPPED;
}

/* Puts a VM that is still alive back as it was, running or paused. */
SandboxState undo_to_resident(Job *job) {
        Fault ignored = {};

        if (vm_is_alive(job->vm, &ignored) == 0)
                return undo_to_stopped(job);

        (void) (job->was_paused ? vm_pause(job->vm, &ignored) : thaw_guest(job, &ignored));
        return job->was_paused ? STATE_PAUSED : STATE_RUNNING;
}

/* The sandbox can stay suspended only in the capture. Any other snapshot in its row is older than
 * its disk. */
SandboxState undo_rollback(Job *job) {
        bool has_capture = field_is(job->operation.input, "capture", job->sandbox.snapshot.text);

        return has_capture ? undo_to_suspended(job) : undo_to_stopped(job);
}
