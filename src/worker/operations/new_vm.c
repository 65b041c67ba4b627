/* new_vm.c: see new_vm.h. */
#include "worker/operations/new_vm.h"

#include "lib/base/text.h"
#include "worker/guest/apps.h"
#include "worker/guest/guest.h"
#include "worker/rack/parcels.h"
#include "worker/snapshots/base.h"

/* Only a new sandbox fails for it. One that has files must run, so that its owner can get at them. */
static int bear_with(Job *job, int result) {
        if (result == 0 || field_is(job->sandbox, "state", "creating"))
                return result == 0 ? 0 : FAULTED;

        text_set(job->message, "%s", job->fault.message);
        job->fault = (Fault) {};
        return 0;
}

static int keep_token(Job *job, const Secret *token, int activation) {
        if (activation < 0)
                return activation;
        return json_object_set_new(job->sandbox, "agent_token", json_string(token->text)) < 0
                       ? -ENOMEM
                       : bear_with(job, activation);
}

int activate_new_vm(Job *job, const char *old_token) {
        Secret token = secret_new();

        return keep_token(job, &token,
                          guest_activate(job->vm, job->sandbox, old_token, token.text, &job->fault));
}

static int boot_new_vm(Job *job) {
        const char *image = field_text_or(manifest_of(job), "image", job_text(job, "template_digest"));
        Secret token = secret_new();

        return keep_token(job, &token,
                          guest_boot(job->vm, job->sandbox, image, false, token.text, &job->fault));
}

const json_t *manifest_of(const Job *job) {
        const json_t *own = field(job->sandbox, "manifest");

        return own ? own : shipped_template(job->worker, job_text(job, "template_digest"));
}

int restore_from(Job *job, const json_t *snapshot) {
        job->vm->driver = driver_by_name(field_text(snapshot, "driver"));

        int r = field(snapshot, "sandbox_id")
                        ? snapshot_provide(job->worker, field_text(snapshot, "id"), &job->fault)
                        : 0;
        if (r >= 0)
                r = job_record_vm(job, field_text(snapshot, "kit"), field_text(snapshot, "id"));
        if (r >= 0)
                r = vm_restore(job->vm, snapshot, field_int(job->sandbox, "disk_mib"), &job->fault);
        return r < 0 ? r : activate_new_vm(job, field_text(snapshot, "agent_token"));
}

int require_working_driver(Job *job) {
        return job->worker->trouble[0] ? fail(&job->fault, FAULT_RUNTIME, "%s", job->worker->trouble) : 0;
}

int boot_from_disk(Job *job) {
        job->vm->driver = job->worker->driver;

        int r = require_working_driver(job);
        if (r >= 0)
                r = job_record_vm(job, job->worker->kit, NULL);
        if (r >= 0)
                r = boot_new_vm(job);
        return r < 0 ? r
                     : bear_with(job, apps_start(job->vm, job_text(job, "agent_token"), manifest_of(job),
                                                 &job->fault));
}
