/* job_vm.c: joins the VM's and the guest's functions, which know nothing of jobs, to a job's sandbox. */
#include "worker/operations/job_vm.h"

#include "lib/base/text.h"
#include "worker/guest/apps.h"
#include "worker/guest/guest.h"
#include "worker/guest/reclaim.h"
#include "worker/rack/download.h"
#include "worker/snapshots/base.h"
#include "worker/snapshots/image.h"

/* For a guest that runs but has a problem, such as a drive that did not mount or an app that did not start.
 * That fails a create. Any other sandbox has files that its owner must be able to get at, so it runs on, and
 * the problem becomes its state's message. */
static int tolerate_guest_problem(Job *job) {
        if (job->sandbox.state == STATE_CREATING)
                return FAULTED;

        text_set(job->message, "%s", job->fault.message);
        job->fault = (Fault) {};
        return 0;
}

/* Takes what guest_activate() returned for that token. */
static int finish_activation(Job *job, const Secret *token, int result) {
        if (result < 0)
                return result;

        job->new_agent_token = *token;
        return result == GUEST_HAS_PROBLEM ? tolerate_guest_problem(job) : 0;
}

int activate_spare(Job *job) {
        GuestIdentity identity = identity_of_sandbox(&job->sandbox);
        Secret token = secret_new();

        int r = guest_activate(job->vm, &identity, job->sandbox.agent_token, token.text, &job->fault);
        return finish_activation(job, &token, r);
}

static int restore_and_activate(Job *job, const Snapshot *snapshot) {
        GuestIdentity identity = identity_of_sandbox(&job->sandbox);
        Secret token = secret_new();

        int r = guest_restore(job->vm, &identity, snapshot, token.text, &job->fault);
        return finish_activation(job, &token, r);
}

int restore_from(Job *job, const Snapshot *snapshot) {
        job->vm->driver = driver_by_name(snapshot->driver);

        int r = snapshot->kind == SNAPSHOT_BASE
                        ? 0
                        : snapshot_ensure_local(job->worker, snapshot->id.text, &job->fault);
        if (r >= 0)
                r = base_behind(job->worker, &job->sandbox, snapshot, &job->vm->base);
        if (r >= 0)
                r = job_record_vm(job, snapshot->kit, &snapshot->id);
        return r < 0 ? r : restore_and_activate(job, snapshot);
}

int require_working_driver(Job *job) {
        const char *failure = job->worker->boot_failure;

        return failure[0] ? fail(&job->fault, FAULT_RUNTIME, "%s", failure) : 0;
}

static int boot_and_activate(Job *job) {
        GuestIdentity identity = identity_of_sandbox(&job->sandbox);
        Secret token = secret_new();

        int r = guest_boot(job->vm, &identity, sandbox_image(&job->sandbox), false, token.text, &job->fault);
        return finish_activation(job, &token, r);
}

int boot_from_disk(Job *job) {
        job->vm->driver = job->worker->driver;

        int r = require_working_driver(job);
        if (r >= 0)
                r = job_record_vm(job, job->worker->kit, NULL);
        if (r >= 0)
                r = boot_and_activate(job);
        if (r < 0)
                return r;

        r = apps_start(job->vm, job_agent_token(job), job->sandbox.manifest, &job->fault);
        if (r >= 0)
                return 0;

        /* The failure of an operation logs the console by itself. */
        r = tolerate_guest_problem(job);
        if (r >= 0)
                vm_log_console(job->vm);
        return r;
}

static int freeze_guest(Job *job) {
        return freeze_and_reclaim(job->vm, job_agent_token(job), job->sandbox.shape.disk_mib);
}

int sync_guest(Job *job) {
        int64_t revision = field_int(job->worker->pool, "revision");

        int r = job->was_paused || job->is_retry ? vm_resume(job->vm, &job->fault) : 0;
        if (r < 0 || freeze_guest(job) >= 0)
                return r;
        if (vm_blame_hold(job->vm, &job->fault))
                return -ENOSPC;

        /* If the pool's state has changed, a hold may have come and gone, and used up the guest's time. */
        if (revision != field_int(job->worker->pool, "revision") && freeze_guest(job) >= 0)
                return 0;

        text_set(job->message, "the guest did not freeze and sync its disk in time");
        return 0;
}

int thaw_guest(Job *job, Fault *fault) {
        GuestIdentity identity = identity_of_sandbox(&job->sandbox);
        const char *token = job_agent_token(job);

        int r = vm_resume(job->vm, fault);
        return r < 0 ? r : guest_activate(job->vm, &identity, token, token, fault);
}

size_t drive_of_volume(const json_t *volumes, const char *volume) {
        for (size_t i = 0; i < json_array_size(volumes); i++)
                if (field_is(json_array_get(volumes, i), "id", volume))
                        return i + 1;
        return 0;
}

int apply_cpu_quota(Job *job) {
        return vm_set_cpu(job->vm, sandbox_cpu_quota(&job->sandbox), &job->fault);
}

int refresh_gateway(Job *job) {
        return egress_call(EGRESS_METHOD("Refresh"), json_pack("{ss}", "sandbox", job->sandbox.id.text), NULL,
                           &job->fault);
}
