/* steps.c: see steps.h. */
#include "worker/steps.h"

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "worker/base.h"
#include "worker/guest.h"
#include "worker/probe.h"
#include "worker/snapshot.h"

static int apply_cpu_quota(Job *job) {
        return vm_set_cpu(job->vm, cpu_quota_of(job->sandbox), &job->fault);
}

static int activate_new_vm(Job *job, const char *old_token) {
        Secret token = secret_new();

        int r = guest_activate(job->vm, job->sandbox, old_token, token.text, &job->fault);
        if (r < 0)
                return r;
        return json_object_set_new(job->sandbox, "agent_token", json_string(token.text)) < 0 ? -ENOMEM : 0;
}

static int restore_from(Job *job, const json_t *snapshot) {
        job->vm->driver = driver_by_name(field_text(snapshot, "driver"));

        int r = job_record_vm(job, field_text(snapshot, "kit"), field_text(snapshot, "id"));
        if (r >= 0)
                r = vm_restore(job->vm, snapshot, field_int(job->sandbox, "disk_mib"), &job->fault);
        return r < 0 ? r : activate_new_vm(job, field_text(snapshot, "agent_token"));
}

/* Fails at once where a boot would fail only at its deadline. */
static int require_working_driver(Job *job) {
        return job->worker->trouble[0] ? fail(&job->fault, FAULT_RUNTIME, "%s", job->worker->trouble) : 0;
}

static int boot_from_disk(Job *job) {
        job->vm->driver = job->worker->driver;

        int r = require_working_driver(job);
        if (r >= 0)
                r = job_record_vm(job, job->worker->kit, NULL);
        if (r >= 0)
                r = vm_boot(job->vm, shape_of(job->sandbox), job_text(job, "template_digest"), false,
                            &job->fault);
        return r < 0 ? r : activate_new_vm(job, NULL);
}

int step_create(Job *job) {
        if (require_working_driver(job) < 0)
                return FAULTED;

        for (bool may_retry = true;; may_retry = false) {
                auto_json json_t *base = NULL;

                int r = base_acquire(job->worker, job->worker->driver, job_text(job, "template_digest"),
                                     shape_of(job->sandbox), &base, &job->fault);
                if (r < 0)
                        return r;

                r = restore_from(job, base);
                if (r != -ENOEXEC || !may_retry)
                        return r;

                /* A new QEMU or host kernel may not take what the old one saved. */
                log_warning("Retiring the base snapshot %s: %s", field_text(base, "id"), job->fault.message);
                job->fault = (Fault) {};
                r = base_retire(job->worker, base);
                if (r < 0)
                        return r;
        }
}

static int admit_again(void *userdata) {
        Job *job = userdata;
        return admit_to_memory(job->worker->db, job->sandbox, &job->fault);
}

int step_start(Job *job) {
        /* An update queued before this start may have made the sandbox larger than it was when admitted. */
        int r = db_transact(job->worker->db, admit_again, job);
        return r < 0 ? r : boot_from_disk(job);
}

int step_pause(Job *job) {
        /* Frozen as well, so that nothing runs on a stale clock when the vCPUs come back. */
        (void) guest_freeze(job->vm, job_text(job, "agent_token"), false);
        return vm_pause(job->vm, &job->fault);
}

static int thaw(Job *job, Fault *fault) {
        const char *token = job_text(job, "agent_token");

        int r = vm_resume(job->vm, fault);
        return r < 0 ? r : guest_activate(job->vm, job->sandbox, token, token, fault);
}

int step_resume(Job *job) {
        job->was_paused = true;
        return thaw(job, &job->fault);
}

/* Gets the guest's writes onto its disk. A paused guest runs for this, but its users' processes stay frozen.
 */
static int sync_guest(Job *job) {
        int r = job->was_paused || job->interrupted ? vm_resume(job->vm, &job->fault) : 0;
        if (r >= 0 && guest_freeze(job->vm, job_text(job, "agent_token"), true) < 0)
                text_set(job->message, "the guest did not freeze and sync its disk in time");
        return r;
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

        bool saved = field(last, "sandbox_id") &&
                     field_int(last, "generation") == field_int(job->sandbox, "generation");
        if (!saved) {
                Uuid id = uuid_new();

                r = sync_guest(job);
                if (r >= 0)
                        r = snapshot_begin(job->vm, &id, job->sandbox, false);
                if (r >= 0)
                        r = snapshot_save(job->vm, &id, job->sandbox, &job->fault);
                if (r >= 0)
                        r = job_record_snapshot(job, id.text);
        }
        return r < 0 ? r : vm_kill(job->vm, &job->fault);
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
        if (r > 0 && sync_guest(job) < 0)
                job->fault = (Fault) {}; /* It is stopped all the same. */
        return r < 0 ? r : step_kill(job);
}

int step_kill(Job *job) {
        return vm_kill(job->vm, &job->fault);
}

int step_delete(Job *job) {
        int r = vm_remove(job->vm, &job->fault);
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

        (void) (job->was_paused ? vm_pause(job->vm, &ignored) : thaw(job, &ignored));
        return job->was_paused ? "paused" : "running";
}
