/* steps.c: see steps.h. */
#include "worker/steps.h"

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "worker/apps.h"
#include "worker/base.h"
#include "worker/guest.h"
#include "worker/probe.h"
#include "worker/reclaim.h"
#include "worker/snapshot.h"

static int apply_cpu_quota(Job *job) {
        return vm_set_cpu(job->vm, cpu_quota_of(job->sandbox), &job->fault);
}

/* Only a new sandbox fails for it. One that has files must run, so that its owner can get at them. */
static int bear_with(Job *job, int result) {
        if (result == 0 || field_is(job->sandbox, "state", "creating"))
                return result == 0 ? 0 : FAULTED;

        text_set(job->message, "%s", job->fault.message);
        job->fault = (Fault) {};
        return 0;
}

static int activate_new_vm(Job *job, const char *old_token) {
        Secret token = secret_new();

        int r = guest_activate(job->vm, job->sandbox, old_token, token.text, &job->fault);
        if (r < 0)
                return r;
        return json_object_set_new(job->sandbox, "agent_token", json_string(token.text)) < 0
                       ? -ENOMEM
                       : bear_with(job, r);
}

/* A sandbox of an older release has none. */
static const json_t *manifest_of(const Job *job) {
        const json_t *own = field(job->sandbox, "manifest");

        return own ? own : shipped_template(job->worker, job_text(job, "template_digest"));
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
                r = vm_boot(job->vm, shape_of(job->sandbox),
                            field_text_or(manifest_of(job), "image", job_text(job, "template_digest")), false,
                            &job->fault);
        if (r >= 0)
                r = activate_new_vm(job, NULL);
        return r < 0 ? r
                     : bear_with(job, apps_start(job->vm, job_text(job, "agent_token"), manifest_of(job),
                                                 &job->fault));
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

static int create_by_booting(Job *job) {
        /* An earlier try may have run on the disk. */
        int r = vm_remove(job->vm, &job->fault);

        if (r >= 0)
                r = image_provide(job->worker, manifest_of(job), &job->fault);
        return r < 0 ? r : boot_from_disk(job);
}

/* Its template has memory of its own, which fits one shape and one VMM. */
static int create_from_capture(Job *job) {
        auto_json json_t *capture = NULL;

        int r = db_row(
                job->worker->db, &capture,
                SQL("SELECT * FROM snapshots WHERE id = $1 AND vcpu = $2 AND memory_mib = $3 AND driver = $4",
                    field_text(manifest_of(job), "image"), field_int(job->sandbox, "vcpu"),
                    field_int(job->sandbox, "memory_mib"), job->worker->driver->name));
        if (r < 0)
                return r;

        r = job->vm->volumes || incompatibility(job->worker, capture) ? -ENOEXEC : restore_from(job, capture);
        if (r != -ENOEXEC)
                return r;

        job->fault = (Fault) {};
        text_set(job->message,
                 "booted from its template's disk, since the template's memory does not fit this sandbox");
        return create_by_booting(job);
}

static int create_from_base(Job *job) {

        for (bool may_retry = true;; may_retry = false) {
                auto_json json_t *base = NULL;

                int r = base_acquire(job->worker, job->worker->driver,
                                     &(BaseKey) { job_text(job, "template_digest"), manifest_of(job),
                                                  shape_of(job->sandbox), job->vm->volumes },
                                     &base, &job->fault);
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

int step_create(Job *job) {
        int r = require_working_driver(job);

        for_each_item(volume, job->vm->volumes)
                if (r >= 0 && !field_bool(volume, "is_scratch"))
                        r = host_call(HOSTD_METHOD("MakeVolume"), json_pick(volume, "id", "size_mib"), NULL,
                                      &job->fault);
        if (r < 0)
                return r;

        if (!manifest_of(job))
                return fail(&job->fault, FAULT_NOT_FOUND,
                            "an upgrade replaced the template; create the sandbox again");
        if (field_bool(manifest_of(job), "has_memory"))
                return create_from_capture(job);
        return field_bool(manifest_of(job), "boots") ? create_by_booting(job) : create_from_base(job);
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
        (void) guest_freeze(job->vm, job_text(job, "agent_token"), false, NULL);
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
        if (r >= 0 && freeze_and_reclaim(job->vm, job_text(job, "agent_token")) < 0)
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

        bool saved = field_is(last, "sandbox_id", job_text(job, "id")) &&
                     field_int(last, "generation") == field_int(job->sandbox, "generation");
        if (!saved) {
                Uuid id = uuid_new();

                r = sync_guest(job);
                if (r >= 0)
                        r = snapshot_begin(job->vm, &id, job->sandbox, SNAPSHOT_OF_SANDBOX);
                if (r >= 0)
                        r = snapshot_save(job->vm, &id, job->sandbox, &job->fault);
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
        if (r > 0 && sync_guest(job) < 0)
                job->fault = (Fault) {}; /* It is stopped all the same. */
        return r < 0 ? r : step_kill(job);
}

int step_kill(Job *job) {
        return vm_kill(job->vm, &job->fault);
}

int step_delete(Job *job) {
        /* What it wrote to its volumes outlives it. */
        int r = job->vm->volumes ? step_stop(job) : 0;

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
                r = thaw(job, &job->fault);
        return r > 0 ? FAULTED : r;
}

/* The input has the new capture's ID, with_memory, and for how many seconds to keep it though nothing refers
 * to it. */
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
                r = with_memory ? snapshot_save(job->vm, &id, job->sandbox, &job->fault)
                                : vm_save_drive(job->vm, drive, id.text, &job->fault);
        if (r >= 0)
                r = db_exec(
                        job->worker->db,
                        SQL("UPDATE snapshots SET ready = true, used_at = now() + $2::bigint * interval '1 second' WHERE id = $1",
                            id.text, field_int(input, "hold_seconds")));
        return r < 0 ? r : thaw(job, &job->fault);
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
