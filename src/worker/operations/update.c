/* update.c: the steps that change a sandbox's settings or the size of a drive, and keep its state. */
#include "worker/operations/job_vm.h"
#include "worker/operations/steps.h"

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

/* The number of the drive that holds the volume. 0, which is the disk, for NULL. */
static size_t drive_of(const json_t *volumes, const char *volume) {
        for (size_t i = 0; i < json_array_size(volumes); i++)
                if (field_is(json_array_get(volumes, i), "id", volume))
                        return i + 1;
        return 0;
}

/* The input has size_mib, and the ID of a volume unless it is the disk that grows. A guest that is not
 * running grows its file system at its next activation. */
int step_grow(Job *job) {
        auto_json json_t *volumes = json_deep_copy(job->sandbox.volumes);
        int64_t disk_mib = job->sandbox.shape.disk_mib,
                size_mib = field_int(job->operation.input, "size_mib");
        size_t drive = drive_of(volumes, field_text(job->operation.input, "volume"));
        json_t *volume = drive > 0 ? json_array_get(volumes, drive - 1) : NULL;

        if (size_mib < (volume ? field_int(volume, "size_mib") : disk_mib))
                return 0;
        if (volume)
                json_object_set_new(volume, "size_mib", json_integer(size_mib));
        else
                disk_mib = size_mib;

        /* The file grows first: a size in the row that the VM does not have would hold up
         * every activation. */
        int r = has_vm(job) ? vm_grow(job->vm, drive, size_mib, &job->fault) : 0;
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
