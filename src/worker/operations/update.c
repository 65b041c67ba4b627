/* update.c: the steps that change a sandbox's settings or the size of a drive, and keep its state. */
#include "worker/operations/job_vm.h"
#include "worker/operations/steps.h"
#include "worker/snapshots/image.h"

static bool has_vm(const Job *job) {
        return IS_ONE_OF(job->sandbox.state, STATE_RUNNING, STATE_PAUSED);
}

int step_update(Job *job) {
        const json_t *changes = job->operation.input;

        int r = job_record_update(job, changes);
        if (r < 0 || !has_vm(job))
                return r;

        /* A network policy of null, which restores the default, is a change too. */
        if (json_object_get(changes, "network_policy"))
                r = refresh_gateway(job);
        return r < 0 ? r : apply_cpu_quota(job);
}

/* Fills the next slot, which is empty until it grows. The guest has not mounted it before the row lists it.
 */
static int add_scratch(Job *job, json_t *scratch, json_t *volumes) {
        int r = field(scratch, "image") ? image_ensure_local(job->worker, scratch, &job->fault) : 0;

        if (r >= 0)
                r = vm_fill_scratch(job->vm, json_array_size(volumes) + 1, scratch, &job->fault);
        return r >= 0 && json_array_append(volumes, scratch) < 0 ? -ENOMEM : r;
}

/* The input has size_mib, and the ID of a volume unless it is the disk that grows. For a build's sandbox that
 * may be a new volume, which "scratch" then describes. A guest that is not running grows its file system at
 * its next activation. */
int step_grow(Job *job) {
        auto_json json_t *volumes = json_deep_copy(job->sandbox.volumes);
        const json_t *input = job->operation.input;
        int64_t disk_mib = job->sandbox.shape.disk_mib, size_mib = field_int(input, "size_mib");

        int r = field(input, "scratch") && drive_of_volume(volumes, field_text(input, "volume")) == 0
                        ? add_scratch(job, field(input, "scratch"), volumes)
                        : 0;
        if (r < 0)
                return r;

        size_t drive = drive_of_volume(volumes, field_text(input, "volume"));
        json_t *volume = drive > 0 ? json_array_get(volumes, drive - 1) : NULL;

        if (size_mib < (volume ? field_int(volume, "size_mib") : disk_mib))
                return 0;
        if (volume)
                json_object_set_new(volume, "size_mib", json_integer(size_mib));
        else
                disk_mib = size_mib;

        /* The file grows first: a size in the row that the VM does not have would hold up
         * every activation. */
        r = has_vm(job) ? vm_grow(job->vm, drive, size_mib, &job->fault) : 0;
        if (r >= 0)
                r = job_record_sizes(job, disk_mib, volumes);
        if (r >= 0 && job->sandbox.state == STATE_RUNNING)
                r = thaw_guest(job, &job->fault);
        return r > 0 ? FAULTED : r;
}

/* The input is the policy. An operation that disables periodic checkpoints has none. */
int step_set_checkpoint_policy(Job *job) {
        return job_record_checkpoint_policy(job, job->operation.input);
}
