/* power.c: the steps that take a sandbox between running, paused, suspended, stopped and deleted. */
#include "lib/base/text.h"
#include "worker/guest/guest.h"
#include "worker/operations/job_vm.h"
#include "worker/operations/steps.h"
#include "worker/snapshots/save.h"
#include "worker/snapshots/trial.h"

int step_start(Job *job) {
        /* An update queued before this start may have made the sandbox larger than it was when admitted. */
        int r = job_admit(job);
        return r < 0 ? r : boot_from_disk(job);
}

int step_pause(Job *job) {
        /* The guest's processes are frozen too, so that none runs on a stale clock when the vCPUs resume. */
        (void) guest_freeze(job->vm, job_agent_token(job), false, NULL);
        return vm_pause(job->vm, &job->fault);
}

int step_resume(Job *job) {
        /* A retry finds the sandbox "resuming", and a failure must still leave it paused. */
        job->was_paused = true;
        return thaw_guest(job, &job->fault);
}

/* Leaves the snapshot zero if the sandbox has none. */
static int load_snapshot(Job *job, Snapshot *snapshot) {
        return snapshot_fetch(
                job->worker->db, snapshot,
                SQL("SELECT * FROM snapshots WHERE id = $1", uuid_or_null(&job->sandbox.snapshot)));
}

/* Returns 1 if an interrupted try has saved this very VM, and had only to end it. */
static int is_saved_already(Job *job) {
        auto_snapshot Snapshot last = {};

        int r = job->is_retry ? load_snapshot(job, &last) : 0;
        if (r <= 0)
                return r;
        return streq(last.sandbox.text, job->sandbox.id.text) && last.generation == job->sandbox.generation;
}

static int save_sandbox(Job *job) {
        NewSnapshot snapshot = new_snapshot_of(&job->sandbox, uuid_new(), SNAPSHOT_SANDBOX, true);

        int r = sync_guest(job);
        if (r >= 0)
                r = snapshot_begin(job->vm, &snapshot);
        if (r >= 0)
                r = snapshot_save(job->vm, &snapshot, ROOM_IN_RESERVE, &job->fault);
        return r < 0 ? r : job_record_snapshot(job, &snapshot.id);
}

int step_suspend(Job *job) {
        int r = is_saved_already(job);

        if (r == 0)
                r = save_sandbox(job);
        return r < 0 ? r : vm_kill(job->vm, &job->fault);
}

/* The last resort of a restore, which keeps the sandbox's files. */
static int boot_without_memory(Job *job, const char *cause) {
        vm_log_console(job->vm);
        job->reason = REASON_MEMORY_NOT_RESTORED;
        text_set(job->message,
                 "booted from its disk, so its files are kept and its processes are not: %.400s", cause);
        job->fault = (Fault) {};

        int r = boot_from_disk(job);
        return r < 0 ? r : job_close_sessions(job);
}

int step_restore(Job *job) {
        auto_snapshot Snapshot snapshot = {};

        int r = trial_await_end(&job->fault);
        if (r >= 0)
                r = load_snapshot(job, &snapshot);
        if (r < 0)
                return r;

        if (snapshot_require_fit(job->worker, &snapshot, &job->fault) < 0)
                return boot_without_memory(job, job->fault.message);

        /* Giving up loses the memory, and the first VMM may merely have been killed, so there are
         * two tries. */
        r = -ENOEXEC;
        for (int tries = 0; r == -ENOEXEC && tries < 2; tries++) {
                job->fault = (Fault) {};
                r = restore_from(job, &snapshot);
        }
        if (r == -ENOEXEC)
                return boot_without_memory(job, job->fault.message);

        /* A new VM's quota is its number of vCPUs, which an update may have changed since it booted. */
        return r >= 0 && sandbox_cpu_quota(&job->sandbox) != snapshot.shape.vcpu ? apply_cpu_quota(job) : r;
}

int step_stop(Job *job) {
        int r = vm_is_alive(job->vm, &job->fault);
        if (r <= 0)
                return r < 0 ? r : step_kill(job);

        /* A guest that fails to sync is stopped anyway, unless it is the node's lack of room that prevents
         * it. */
        if (sync_guest(job) == -ENOSPC)
                return -ENOSPC;

        job->fault = (Fault) {};
        return step_kill(job);
}

int step_kill(Job *job) {
        return vm_kill(job->vm, &job->fault);
}

/* A sandbox's volumes outlive it, so its guest must sync them before it is deleted. If the pool has no room
 * for that, a delete that the owner asked for goes ahead, since deleting is how room is made. Any other
 * delete fails, and is tried again later. */
static int stop_for_volumes(Job *job) {
        auto_fd int exemption =
                vm_exempt_from_hold(job->vm, job->sandbox.shape.memory_mib, ROOM_IN_RESERVE, &job->fault);

        int r = exemption < 0 ? exemption : step_stop(job);
        if (r != -ENOSPC || job->reason != REASON_REQUESTED || job->sandbox.kind == SANDBOX_VOLUME)
                return r;

        job->fault = (Fault) {};
        text_set(job->message, "the node's storage was full, so its volumes keep only what it had synced");
        return 0;
}

int step_delete(Job *job) {
        int r = job->sandbox.volumes ? stop_for_volumes(job) : 0;

        if (r >= 0)
                r = vm_remove(job->vm, &job->fault);
        if (r >= 0)
                r = job_record_snapshot(job, NULL);
        if (r < 0)
                return r;

        return snapshot_remove_selected(
                job->worker, SQL("SELECT id FROM snapshots WHERE sandbox_id = $1", job->sandbox.id.text));
}
