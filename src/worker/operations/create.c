/* create.c: the step that makes a new sandbox, by the fastest way that it has: a spare, a snapshot or a boot.
 */
#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/base/text.h"
#include "worker/operations/new_vm.h"
#include "worker/operations/steps.h"
#include "worker/snapshots/base.h"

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

        int r = base_find_capture(job->worker, manifest_of(job), shape_of(job->sandbox), &capture);
        if (r < 0)
                return r;

        r = job->vm->volumes || !capture ? -ENOEXEC : restore_from(job, capture);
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

/* space-api has given the sandbox the spare's ID, snapshot and token. */
static int create_from_spare(Job *job, const json_t *spare) {
        int64_t disk_mib = field_int(job->sandbox, "disk_mib");

        int r = field_is(spare, "stage", "prestarted") ? vm_load(job->vm, &job->fault) : 0;
        if (r >= 0 && disk_mib > field_int(spare, "disk_mib"))
                r = vm_grow(job->vm, 0, disk_mib, &job->fault);

        /* A connection from the snapshot may have started a gateway, which found no sandbox and so no policy.
         */
        if (r >= 0 && field_is(spare, "stage", "restored"))
                r = egress_call(EGRESS_METHOD("Refresh"), json_pack("{ss}", "sandbox", job_text(job, "id")),
                                NULL, &job->fault);
        return r < 0 ? r : activate_new_vm(job, job_text(job, "agent_token"));
}

int step_create(Job *job) {
        const json_t *spare = field(field(job->operation, "input"), "spare"),
                     *fork = field(job->operation, "fork");

        if (fork && !field_is(fork, "state", "succeeded"))
                return fail(&job->fault, FAULT_RUNTIME, "its parent could not be forked: %.400s",
                            field_text_or(fork, "error_message", "it was deleted"));
        if (!spare && !job->interrupted)
                metric_count("space_creates_total", "start=\"cold\"", 1);
        if (spare && !job->interrupted) {
                if (create_from_spare(job, spare) >= 0)
                        return 0;
                log_warning("The spare VM of %s is of no use: %s", job_text(job, "id"), job->fault.message);
                job->fault = (Fault) {};
        }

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
