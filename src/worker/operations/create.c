/* create.c: the step that makes a new sandbox's VM, in the fastest way that is open to it:
 *
 *   1. From the spare VM that space-api took for it.
 *   2. From its template's own saved memory, if the template has any and it fits.
 *   3. From a base snapshot, which is built the first time that a template and a shape need one.
 *   4. By a cold boot, for a template that asks for one, or whose memory does not fit.
 *
 * A create that takes an active spare and needs no more than its tenancy never gets here: add_sandbox() in
 * the schema ends it in the transaction that accepts it. */
#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/base/text.h"
#include "lib/model/spare.h"
#include "worker/operations/job_vm.h"
#include "worker/operations/steps.h"
#include "worker/snapshots/base.h"
#include "worker/snapshots/image.h"
#include "worker/warm/refill.h"

/* space-api has given the sandbox the spare's ID, snapshot and token. The operation's input has the rest: the
 * spare's stage and disk_mib. */
static int create_from_spare(Job *job, const json_t *spare) {
        SpareStage stage = spare_stage_parse(field_text(spare, "stage"));
        int64_t disk_mib = job->sandbox.shape.disk_mib;

        int r = stage == SPARE_PRESTARTED ? vm_load(job->vm, &job->fault)
                : stage == SPARE_RESTORED ? vm_resume(job->vm, &job->fault)
                                          : 0;
        if (r >= 0 && disk_mib > field_int(spare, "disk_mib"))
                r = vm_grow(job->vm, 0, disk_mib, &job->fault);

        /* A connection that was open in the snapshot may have started a gateway already. That gateway found
         * no sandbox, and so has no policy. */
        if (r >= 0 && stage == SPARE_RESTORED)
                r = refresh_gateway(job);
        return r < 0 ? r : activate_spare(job);
}

static int create_by_booting(Job *job) {
        /* An earlier try may have run on the disk, so it is made anew. */
        int r = vm_remove(job->vm, &job->fault);

        if (r >= 0)
                r = image_ensure_local(job->worker, job->sandbox.manifest, &job->fault);
        return r < 0 ? r : boot_from_disk(job);
}

/* No spare can serve a fork's child, a hidden sandbox or one with volumes. A create that had a spare has been
 * counted. */
static int create_by_restoring(Job *job, const Snapshot *snapshot) {
        if (!job->fork.row && !kind_is_hidden(job->sandbox.kind) && !job->sandbox.volumes &&
            !field(job->operation.input, "spare"))
                refill_note_create(job->worker, &snapshot->id, false);
        return restore_from(job, snapshot);
}

/* A template's own memory fits one shape and one VMM, and has no slots for volumes. */
static int create_from_capture(Job *job) {
        auto_snapshot Snapshot capture = {};

        int r = image_find_memory(job->worker, job->sandbox.manifest, job->sandbox.shape, &capture);
        if (r < 0)
                return r;

        r = r > 0 && !job->sandbox.volumes ? create_by_restoring(job, &capture) : -ENOEXEC;
        if (r != -ENOEXEC)
                return r;

        job->fault = (Fault) {};
        text_set(job->message,
                 "booted from its template's disk, since the template's memory does not fit this sandbox");
        return create_by_booting(job);
}

static int create_from_base(Job *job) {
        for (bool may_retry = true;; may_retry = false) {
                const BaseKey key = { .digest = job->sandbox.template_digest,
                                      .manifest = job->sandbox.manifest,
                                      .shape = job->sandbox.shape,
                                      .has_volume_slots = job->sandbox.volumes };
                auto_snapshot Snapshot base = {};

                int r = base_acquire(job->worker, job->worker->driver, &key, &base, &job->fault);
                if (r < 0)
                        return r;

                r = create_by_restoring(job, &base);
                if (r != -ENOEXEC || !may_retry)
                        return r;

                /* A new QEMU or host kernel may not take what the old one saved. */
                log_warning("Retiring the base snapshot %s: %s", base.id.text, job->fault.message);
                job->fault = (Fault) {};
                r = base_retire(job->worker, &base);
                if (r < 0)
                        return r;
        }
}

/* A volume gets its file when it is first mounted. */
static int make_volume_files(Job *job) {
        int r = 0;

        for_each_item(volume, job->sandbox.volumes)
                if (r >= 0)
                        r = host_call(HOSTD_METHOD("MakeVolume"), json_pick(volume, "id", "size_mib"), NULL,
                                      &job->fault);
        return r;
}

int step_create(Job *job) {
        const json_t *spare = field(job->operation.input, "spare");

        if (job->fork.row && job->fork.state != OPERATION_SUCCEEDED)
                return fail(&job->fault, FAULT_RUNTIME, "its parent could not be forked: %.400s",
                            job->fork.error_message ?: "it was deleted");

        if (!spare && !job->is_retry)
                metric_count("space_creates_total", "start=\"cold\"", 1);

        /* After an interrupted try, nothing says what state the spare is in. */
        if (spare && !job->is_retry) {
                if (create_from_spare(job, spare) >= 0)
                        return 0;
                log_warning("The spare VM of %s is of no use: %s", job->sandbox.id.text, job->fault.message);
                job->fault = (Fault) {};
        }

        int r = require_working_driver(job);
        if (r >= 0)
                r = make_volume_files(job);
        if (r < 0)
                return r;

        if (field_bool(job->sandbox.manifest, "has_memory"))
                return create_from_capture(job);
        return field_bool(job->sandbox.manifest, "boots") ? create_by_booting(job) : create_from_base(job);
}
