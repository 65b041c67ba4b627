/* steps.c: see steps.h. */
#include "worker/operations/steps.h"

#include "lib/base/text.h"
#include "worker/guest/guest.h"
#include "worker/guest/reclaim.h"
#include "worker/node/probe.h"
#include "worker/operations/new_vm.h"
#include "worker/snapshots/save.h"

static int apply_cpu_quota(Job *job) {
        return vm_set_cpu(job->vm, cpu_quota_of(job->sandbox), &job->fault);
}

/* Why this node cannot run that memory at all, or NULL. */
static const char *incompatibility(const Worker *worker, const json_t *snapshot) {
        const Driver *driver = driver_by_name(field_text(snapshot, "driver"));

        if (!driver)
                return "its snapshot is missing, or was made by an unknown VMM";
        if (driver != &qemu_driver && !field_is(snapshot, "cpu", worker->cpu))
                return "the node's CPU has changed";
        if (driver == &qemu_driver && !probe_may_emulate())
                return "it was saved under emulation, which SPACE_DRIVER forbids";
        return NULL;
}

int step_start(Job *job) {
        /* An update queued before this start may have made the sandbox larger than it was when admitted. */
        int r = job_admit(job);
        return r < 0 ? r : boot_from_disk(job);
}

int step_pause(Job *job) {
        /* Frozen as well, so that nothing runs on a stale clock when the vCPUs come back. */
        (void) guest_freeze(job->vm, job_text(job, "agent_token"), false, NULL);
        return vm_pause(job->vm, &job->fault);
}

int thaw_guest(Job *job, Fault *fault) {
        const char *token = job_text(job, "agent_token");

        int r = vm_resume(job->vm, fault);
        return r < 0 ? r : guest_activate(job->vm, job->sandbox, token, token, fault);
}

int step_resume(Job *job) {
        job->was_paused = true;
        return thaw_guest(job, &job->fault);
}

int sync_guest(Job *job) {
        int64_t revision = field_int(job->worker->pool, "revision");

        int r = job->was_paused || job->interrupted ? vm_resume(job->vm, &job->fault) : 0;
        if (r < 0 || freeze_and_reclaim(job->vm, job->sandbox) >= 0)
                return r;
        if (vm_blame_hold(job->vm, &job->fault))
                return -ENOSPC;

        /* A hold that has come and gone meanwhile may have used up the guest's time. */
        if (revision != field_int(job->worker->pool, "revision") &&
            freeze_and_reclaim(job->vm, job->sandbox) >= 0)
                return 0;

        text_set(job->message, "the guest did not freeze and sync its disk in time");
        return 0;
}

static int load_snapshot(Job *job, json_t **row) {
        return db_row(job->worker->db, row,
                      SQL("SELECT * FROM snapshots WHERE id = $1", job_text(job, "snapshot_id")));
}

int step_suspend(Job *job) {
        auto_json json_t *last = NULL;
        int r = job->interrupted ? load_snapshot(job, &last) : 0;
        if (r < 0)
                return r;

        bool saved = field_is(last, "sandbox_id", job_text(job, "id")) &&
                     field_int(last, "generation") == field_int(job->sandbox, "generation");
        if (!saved) {
                Uuid id = uuid_new();

                r = sync_guest(job);
                if (r >= 0)
                        r = snapshot_begin(job->vm, &id, job->sandbox, SNAPSHOT_OF_SANDBOX);
                if (r >= 0)
                        r = snapshot_save(job->vm, &id, job->sandbox, ROOM_IN_RESERVE, &job->fault);
                if (r >= 0)
                        r = job_record_snapshot(job, id.text);
        }
        return r < 0 ? r : vm_kill(job->vm, &job->fault);
}

int step_restore(Job *job) {
        auto_json json_t *snapshot = NULL;
        int r = load_snapshot(job, &snapshot);
        if (r < 0)
                return r;

        const char *why = incompatibility(job->worker, snapshot);

        /* Twice, since giving up loses the memory, and the first VMM may merely have been killed. */
        for (int tries = 0; !why && tries < 2; tries++) {
                job->fault = (Fault) {};
                r = restore_from(job, snapshot);
                if (r != -ENOEXEC)
                        return r < 0 || cpu_quota_of(job->sandbox) == field_int(snapshot, "vcpu")
                                       ? r
                                       : apply_cpu_quota(job);
        }

        vm_log_console(job->vm);
        job->reason = "memory_not_restored";
        text_set(job->message,
                 "booted from its disk, so its files are kept and its processes are not: %.400s",
                 why ? why : job->fault.message);
        job->fault = (Fault) {};

        r = boot_from_disk(job);
        return r < 0 ? r : job_close_sessions(job);
}

int step_stop(Job *job) {
        int r = vm_is_alive(job->vm, &job->fault);
        if (r <= 0)
                return r < 0 ? r : step_kill(job);

        /* A guest that fails to sync is stopped all the same, but not one that the node keeps from syncing.
         */
        if (sync_guest(job) == -ENOSPC)
                return -ENOSPC;

        job->fault = (Fault) {};
        return step_kill(job);
}

int step_kill(Job *job) {
        return vm_kill(job->vm, &job->fault);
}

/* What it wrote to its volumes outlives it. Its owner can delete it even if the pool has no room for that,
 * since deleting is how room is made. A delete that nobody asked for fails instead, and is tried again later.
 */
static int stop_for_volumes(Job *job) {
        auto_fd int exemption = vm_exempt_from_hold(job->vm, field_int(job->sandbox, "memory_mib"),
                                                    ROOM_IN_RESERVE, &job->fault);

        int r = exemption < 0 ? exemption : step_stop(job);
        if (r != -ENOSPC || !streq(job->reason, "requested") || field_is(job->sandbox, "api", "volume"))
                return r;

        job->fault = (Fault) {};
        text_set(job->message, "the node's storage was full, so its volumes keep only what it had synced");
        return 0;
}

int step_delete(Job *job) {
        int r = job->vm->volumes ? stop_for_volumes(job) : 0;

        if (r >= 0)
                r = vm_remove(job->vm, &job->fault);
        if (r >= 0)
                r = job_record_snapshot(job, NULL);
        if (r < 0)
                return r;

        return snapshot_remove_selected(
                job->worker, SQL("SELECT id FROM snapshots WHERE sandbox_id = $1", job_text(job, "id")));
}

int step_update(Job *job) {
        int r = job_record_update(job, field(job->operation, "input"));
        if (r < 0 || !STR_IN_SET(job_text(job, "state"), "running", "paused"))
                return r;

        /* null, which restores the default, is a change too. */
        if (json_object_get(field(job->operation, "input"), "network_policy"))
                r = egress_call(EGRESS_METHOD("Refresh"), json_pack("{ss}", "sandbox", job_text(job, "id")),
                                NULL, &job->fault);
        return r < 0 ? r : apply_cpu_quota(job);
}

/* The input has size_mib, and the ID of a volume unless it is the disk that grows. A VM that is not running
 * finds out at its next activation. */
int step_grow(Job *job) {
        const json_t *input = field(job->operation, "input");
        auto_json json_t *volumes = json_deep_copy(job->vm->volumes);
        int64_t disk_mib = field_int(job->sandbox, "disk_mib"), size_mib = field_int(input, "size_mib");
        size_t drive = 0;

        for (size_t i = 0; i < json_array_size(volumes); i++)
                if (field_is(json_array_get(volumes, i), "id", field_text(input, "volume")))
                        drive = i + 1;
        if (size_mib < (drive == 0 ? disk_mib : field_int(json_array_get(volumes, drive - 1), "size_mib")))
                return 0;
        if (drive > 0)
                json_object_set_new(json_array_get(volumes, drive - 1), "size_mib", json_integer(size_mib));

        /* The file first: a size in the row that the VM does not have would hold up every activation. */
        int r = STR_IN_SET(job_text(job, "state"), "running", "paused")
                        ? vm_grow(job->vm, drive, size_mib, &job->fault)
                        : 0;
        if (r >= 0)
                r = job_record_sizes(job, drive == 0 ? size_mib : disk_mib, volumes);
        if (r >= 0 && field_is(job->sandbox, "state", "running"))
                r = thaw_guest(job, &job->fault);
        return r > 0 ? FAULTED : r;
}

const char *undo_to_failed(Job *job) {
        (void) vm_remove(job->vm, &(Fault) {});
        return "failed";
}

const char *undo_to_stopped(Job *job) {
        (void) vm_kill(job->vm, &(Fault) {});
        return "stopped";
}

const char *undo_to_suspended(Job *job) {
        (void) vm_kill(job->vm, &(Fault) {});
        return field(job->sandbox, "snapshot_id") ? "suspended" : "stopped";
}

const char *undo_to_resident(Job *job) {
        Fault ignored = {};

        if (vm_is_alive(job->vm, &ignored) == 0)
                return undo_to_stopped(job);

        (void) (job->was_paused ? vm_pause(job->vm, &ignored) : thaw_guest(job, &ignored));
        return job->was_paused ? "paused" : "running";
}
