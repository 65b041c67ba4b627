/* drives.c: the verbs that save a machine into a snapshot, and that change its drives. */
#include "hostd/child.h"
#include "hostd/isolation/cgroup.h"
#include "hostd/pool/pool.h"
#include "hostd/verbs/verbs.h"
#include "hostd/vmm/jail.h"
#include "hostd/vmm/memory.h"
#include "lib/host/jail.h"

static int begin_save_work(const void *userdata) {
        const Arguments *arguments = userdata;

        if (!field(arguments->all, "snapshot"))
                return pool_begin_save(arguments->machine.text, NULL);

        /* A save without it is whole all the same, and kernels before 6.7 cannot tell it. */
        (void) memory_record_working_set(arguments->machine.text, arguments->vmm);
        return pool_begin_save(arguments->machine.text, arguments->snapshot.text);
}

/* Replies whether the VMM must save all of its memory, and not only what changed. */
int verb_prepare_save(void *userdata, const json_t *parameters, IpcReply *reply, Fault *) {
        Host *host = userdata;
        Arguments arguments;
        int r = parse_arguments(parameters, NEEDS_MACHINE, &arguments);
        if (r < 0)
                return r;

        auto_waiter Waiter lock;
        waiter_lock(&lock, &host->locks, arguments.machine.text);

        /* A VMM that has exited is left for the caller to find. */
        int vmm = cgroup_open_vmm(host, arguments.machine.text, &arguments.vmm);
        fd_close(&vmm);
        reply->body = json_pack("{sb}", "is_full", pool_has_unfinished_save(arguments.machine.text));
        return reply->body ? run_in_child(begin_save_work, &arguments) : -ENOMEM;
}

static int discard_save_work(const void *arguments) {
        return pool_discard_save(((const Arguments *) arguments)->machine.text);
}

int verb_discard_save(void *host, const json_t *parameters, IpcReply *, Fault *) {
        return locked_disk_work(host, parameters, NEEDS_MACHINE, false, discard_save_work);
}

static int seal_work(const void *userdata) {
        const Arguments *arguments = userdata;
        if (field(arguments->all, "drive"))
                return pool_seal_drive(DRIVE_PATH(arguments->machine.text, &arguments->slots,
                                                  (size_t) field_int(arguments->all, "drive")),
                                       arguments->snapshot.text);
        return pool_seal(arguments->machine.text, &arguments->slots, arguments->snapshot.text,
                         !field_bool(arguments->all, "is_stopped"));
}

int verb_seal(void *host, const json_t *parameters, IpcReply *, Fault *) {
        return locked_disk_work(host, parameters, NEEDS_MACHINE | NEEDS_SNAPSHOT, false, seal_work);
}

static int reset_disk_work(const void *userdata) {
        const Arguments *arguments = userdata;
        return pool_reset_disk(arguments->machine.text, &arguments->slots, arguments->snapshot.text);
}

/* Ends the VM, and gives the machine a snapshot's disk and volumes in place of its own. */
int verb_reset_disk(void *host, const json_t *parameters, IpcReply *, Fault *) {
        return locked_disk_work(host, parameters, NEEDS_MACHINE | NEEDS_SNAPSHOT, true, reset_disk_work);
}

static int remove_snapshot_work(const void *arguments) {
        return pool_remove(POOL_PATH("snapshots", ((const Arguments *) arguments)->snapshot.text, ""));
}

int verb_remove_snapshot(void *host, const json_t *parameters, IpcReply *, Fault *) {
        return locked_disk_work(host, parameters, NEEDS_SNAPSHOT, false, remove_snapshot_work);
}

static int punch_work(const void *userdata) {
        const Arguments *arguments = userdata;

        return pool_punch(DRIVE_PATH(arguments->machine.text, &arguments->slots,
                                     (size_t) field_int(arguments->all, "drive")),
                          field(arguments->all, "extents"));
}

/* The VM must be paused. Resuming it takes the machine's lock, and so waits for this. */
int verb_punch(void *host, const json_t *parameters, IpcReply *, Fault *) {
        return locked_disk_work(host, parameters, NEEDS_MACHINE, false, punch_work);
}

static int fill_scratch_work(const void *userdata) {
        const Arguments *arguments = userdata;
        const char *image = field_text(arguments->all, "image");

        return pool_fill_scratch(DRIVE_PATH(arguments->machine.text, &arguments->slots,
                                            (size_t) field_int(arguments->all, "drive")),
                                 !image             ? NULL
                                 : is_digest(image) ? POOL_PATH("templates", image, JAIL_DISK)
                                                    : POOL_PATH("snapshots", image, JAIL_DISK),
                                 field_int(arguments->all, "size_mib"));
}

/* The drive must come after those that are in use, so that neither the disk nor a volume can be lost. */
int verb_fill_scratch(void *host, const json_t *parameters, IpcReply *, Fault *) {
        const char *image = field_text(parameters, "image");

        if ((image && !is_digest(image) && uuid_parse(image, &(Uuid) {}) < 0) ||
            !is_within(field_int(parameters, "size_mib"), DISK_MIB_MAX) ||
            field_int(parameters, "drive") <= (int64_t) json_array_size(field(parameters, "volumes")))
                return -EINVAL;
        return locked_disk_work(host, parameters, NEEDS_MACHINE, false, fill_scratch_work);
}

static int grow_work(const void *userdata) {
        const Arguments *arguments = userdata;

        int64_t size_mib = field_int(arguments->all, "size_mib");

        int r = pool_grow(DRIVE_PATH(arguments->machine.text, &arguments->slots,
                                     (size_t) field_int(arguments->all, "drive")),
                          size_mib);
        return r < 0 ? r : jail_raise_file_size(arguments->vmm, size_mib);
}

/* Grows a drive of a VM that runs, and the bound on the files that its VMM may write. */
int verb_grow(void *userdata, const json_t *parameters, IpcReply *, Fault *) {
        Host *host = userdata;
        Arguments arguments;

        if (parse_arguments(parameters, NEEDS_MACHINE, &arguments) < 0 ||
            !is_within(field_int(parameters, "size_mib"), DISK_MIB_MAX))
                return -EINVAL;

        auto_waiter Waiter lock;
        waiter_lock(&lock, &host->locks, arguments.machine.text);

        auto_fd int vmm = cgroup_open_vmm(host, arguments.machine.text, &arguments.vmm);
        return vmm < 0 ? vmm : run_in_child(grow_work, &arguments);
}
