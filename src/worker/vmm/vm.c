/* vm.c: each action on a VM, as calls to space-hostd and to the VMM.
 *
 * The worker has no privileges. space-hostd makes the jail, starts the VMM and handles the files in the pool.
 * It passes back descriptors: a pidfd, the console, and for each action a new connection to the VMM's API, on
 * which the driver speaks. No connection is kept, so a VM does not notice that the worker was restarted. */
#include "worker/vmm/vm.h"

#include "lib/agent/protocol.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/host/jail.h"

#define CONTROL_TIMEOUT MINUTE
#define PING_TIMEOUT (5 * SEC)
#define TRANSFER_TIMEOUT (15 * MINUTE) /* To read all of a large guest's memory. */
#define CONSOLE_TAIL_SIZE 1500

/* What a save takes beside the guest's pages: QEMU's header for each, btrfs's checksums, and the devices. */
#define SAVE_OVERHEAD_SHARE 64
#define DEVICE_STATE_MIB 8

/* A save goes on for as long as its VMM writes or waits for a disk. A VMM that its guest has taken over could
 * do that for ever, so there is also a slowest rate. */
#define SAVE_STALL_TIMEOUT (5 * MINUTE)
#define SAVE_MIBPS_MIN 2

/* Where the VMM limits each drive itself, its cgroup allows this many times as much for them all. */
#define CGROUP_HEADROOM 2

void vm_done(Vm *vm) {
        fd_close(&vm->pidfd);
        fd_close(&vm->console);
}

const Driver *driver_by_name(const char *name) {
        return streq(name, DRIVER_FIRECRACKER) ? &firecracker_driver
               : streq(name, DRIVER_QEMU_KVM)  ? &qemu_kvm_driver
               : streq(name, DRIVER_QEMU)      ? &qemu_driver
                                               : NULL;
}

/* Starts take turns, and so do saves, so that a burst of them cannot starve the VMs that run. A guest has no
 * say in how long a slot is held. */
static Permit slot_acquire(Semaphore *slots) {
        Permit slot = {};

        /* With no deadline this fails only for lack of memory, and then the work goes on without a slot. */
        (void) semaphore_acquire(slots, NEVER, &slot);
        return slot;
}

#define HOLD_SLOT(slots) auto_permit __attribute__((unused)) Permit slot = slot_acquire(slots)

/* The parameters of a call to space-hostd about this VM. Consumes the others, which may be NULL. */
static json_t *vm_parameters(const Vm *vm, json_t *more) {
        json_t *parameters = json_pack("{ss sO*}", "machine", vm->machine.text, "volumes", vm->volumes);
        return more ? json_merge(parameters, more) : parameters;
}

int vm_is_alive(Vm *vm, Fault *fault) {
        if (vm->pidfd < 0) {
                auto_reply IpcReply reply = {};
                Fault why = {};

                int r = host_call(HOSTD_METHOD("Connect"), vm_parameters(vm, NULL), &reply, &why);
                if (r == -ESRCH)
                        return 0;
                if (r < 0) {
                        *fault = why;
                        return r;
                }
                vm->pidfd = reply.n_fds == 1 ? TAKE_FD(reply.fds[0]) : -EBADF;
        }
        return vm->pidfd < 0 ? -EPROTO : !pidfd_has_exited(vm->pidfd);
}

static bool blame(json_t *parameters, Fault *fault) {
        Fault cause = {};

        if (host_call(HOSTD_METHOD("CheckRoom"), parameters, NULL, &cause) != -ENOSPC)
                return false;

        *fault = cause;
        return true;
}

bool vm_blame_hold(Vm *vm, Fault *fault) {
        return blame(json_pack("{ss}", "machine", vm->machine.text), fault);
}

bool blame_low_pool(Fault *fault) {
        return blame(json_object(), fault);
}

int vm_measure(Vm *vm, VmUsage *ret) {
        auto_reply IpcReply reply = {};

        int r = host_call(HOSTD_METHOD("MeasureVmm"), json_pack("{ss}", "machine", vm->machine.text), &reply,
                          &(Fault) {});
        if (r >= 0)
                *ret = (VmUsage) { field_int(reply.body, "io_bytes"), field_int(reply.body, "resident_mib"),
                                   field_bool(reply.body, "waits_for_disk") };
        return r;
}

int vm_makes_progress(Vm *vm) {
        int64_t before = vm->io_bytes;
        VmUsage usage;

        int r = vm_measure(vm, &usage);
        if (r < 0)
                return r;

        vm->io_bytes = usage.io_bytes;
        return usage.waits_for_disk || usage.io_bytes != before;
}

static int fail_if_held(Control *control) {
        return vm_blame_hold(control->userdata, control->fault) ? -ENOSPC : 0;
}

static int follow_save(Control *control) {
        Vm *vm = control->userdata;

        if (vm_makes_progress(vm) > 0) {
                control->deadline = MIN(after(SAVE_STALL_TIMEOUT), vm->save_deadline);
                vm->worker->shutdown.progressed_at = monotonic();
        }
        return fail_if_held(control);
}

static void control_done(Control *control) {
        fd_close(&control->fd);
        buffer_done(&control->input);
}

#define auto_control auto_cleanup(control_done)

static int control_open(Vm *vm, usec_t timeout, Control *control, Fault *fault) {
        auto_reply IpcReply reply = {};

        *control = (Control) { .fd = -EBADF, .fault = fault, .on_silence = fail_if_held, .userdata = vm };
        int r = host_call(HOSTD_METHOD("Connect"), vm_parameters(vm, json_pack("{sb}", "control", true)),
                          &reply, fault);
        if (r == -ESRCH)
                fault_set(fault, FAULT_RUNTIME, "the VMM has exited");
        if (r < 0 || reply.n_fds != 2 || !vm->driver)
                return r < 0 ? r : -EPROTO;

        control->fd = TAKE_FD(reply.fds[1]);
        control->deadline = after(timeout);
        return vm->driver->greet(control);
}

static int explain(int result, const char *doing, Fault *fault) {
        if (result < 0 && fault->kind == FAULT_NONE)
                fault_set(fault, FAULT_RUNTIME, "the VMM failed while %s: %s", doing, strerror(-result));
        return result;
}

int vm_ping(Vm *vm) {
        auto_control Control control;
        Fault ignored = {};

        int r = control_open(vm, PING_TIMEOUT, &control, &ignored);
        return r < 0 || !vm->driver->ping ? r : vm->driver->ping(&control);
}

#define DRIVE_NAME(drive) ((drive) == 0 ? "disk" : FORMAT("volume%zu", (drive) - 1))

static int announce(Vm *vm, Control *control, size_t drive, int64_t size_mib) {
        return vm->driver->announce_size(control, DRIVE_NAME(drive), size_mib);
}

static int limit_drives(Vm *vm, Control *control, DiskLimits limits) {
        int r = 0;

        for (size_t drive = 0; r >= 0 && vm->driver->limit_drive && drive <= json_array_size(vm->volumes);
             drive++)
                r = vm->driver->limit_drive(control, DRIVE_NAME(drive), limits);
        return r;
}

static json_t *write_limit_parameters(const Vm *vm, DiskLimits limits) {
        json_int_t factor = vm->driver->limit_drive ? CGROUP_HEADROOM : 1;

        return json_pack("{ss sI sI}", "machine", vm->machine.text, "write_mibps", factor * limits.mibps,
                         "write_iops", factor * limits.iops);
}

static int limit_cgroup(Vm *vm, DiskLimits limits, Fault *fault) {
        return host_call(HOSTD_METHOD("LimitWrites"), write_limit_parameters(vm, limits), NULL, fault);
}

void vm_lift_disk_limits(Vm *vm) {
        Fault ignored = {};

        if (!vm->driver || limit_cgroup(vm, (DiskLimits) {}, &ignored) < 0 || !vm->driver->limit_drive)
                return;

        auto_control Control control;
        if (control_open(vm, PING_TIMEOUT, &control, &ignored) >= 0)
                (void) limit_drives(vm, &control, (DiskLimits) {});
}

static int launch(Vm *vm, const char *kit, Shape shape, json_t *origin, Fault *fault) {
        auto_reply IpcReply reply = {};
        json_t *parameters =
                json_merge(shape_to_json(shape), json_pack("{ss ss sb}", "driver", vm->driver->name, "kit",
                                                           kit, "is_background", vm->is_background));

        parameters = json_merge(parameters, write_limit_parameters(vm, vm->worker->disk_limits));
        vm_done(vm);
        int r = host_call(HOSTD_METHOD("Launch"), vm_parameters(vm, json_merge(parameters, origin)), &reply,
                          fault);
        if (r < 0 || reply.n_fds != 2)
                return r < 0 ? r : -EPROTO;

        vm->pidfd = TAKE_FD(reply.fds[0]);
        vm->console = TAKE_FD(reply.fds[1]);
        return 0;
}

int vm_boot(Vm *vm, Shape shape, const char *image, bool for_base, Fault *fault) {
        HOLD_SLOT(&vm->worker->slots);

        int r = launch(vm, vm->worker->kit, shape,
                       json_pack("{ss sb}", "template", image, "for_base", for_base), fault);
        if (r < 0)
                return r;

        auto_control Control control;
        r = control_open(vm, CONTROL_TIMEOUT, &control, fault);
        if (r >= 0)
                r = vm->driver->boot(&control, shape, vm->volumes ? VOLUMES_MAX : 0);
        return explain(r < 0 ? r : limit_drives(vm, &control, vm->worker->disk_limits), "booting", fault);
}

static int launch_on(Vm *vm, const Snapshot *snapshot, int64_t disk_mib, Fault *fault) {
        Shape shape = snapshot->shape;

        shape.disk_mib = disk_mib;
        return launch(vm, snapshot->kit, shape,
                      json_pack("{ss ss*}", "snapshot", snapshot->id.text, "base", uuid_or_null(&vm->base)),
                      fault);
}

static int load(Vm *vm, Control *control, Fault *fault) {
        int r = control_open(vm, TRANSFER_TIMEOUT, control, fault);
        if (r >= 0)
                r = vm->driver->restore(control);

        /* A VMM that cannot use a snapshot either refuses it or exits. */
        if (explain(r, "loading the snapshot", fault) < 0)
                return r == -EREMOTE || r == -ESRCH || r == -ECONNRESET || r == -EPIPE ? -ENOEXEC : r;

        /* A snapshot is saved with its limits lifted. */
        return explain(limit_drives(vm, control, vm->worker->disk_limits), "limiting its drives", fault);
}

int vm_prestart(Vm *vm, const Snapshot *snapshot, int64_t disk_mib, Fault *fault) {
        int r = launch_on(vm, snapshot, disk_mib, fault);
        if (r < 0)
                return r;

        auto_control Control control;
        return explain(control_open(vm, CONTROL_TIMEOUT, &control, fault), "starting", fault);
}

int vm_load(Vm *vm, Fault *fault) {
        HOLD_SLOT(&vm->worker->slots);
        auto_control Control control;

        return load(vm, &control, fault);
}

static int restore_once(Vm *vm, const Snapshot *snapshot, int64_t disk_mib, Fault *fault) {
        int r = launch_on(vm, snapshot, disk_mib, fault);
        if (r < 0)
                return r;

        auto_control Control control;
        r = load(vm, &control, fault);
        if (r >= 0 && disk_mib > snapshot->shape.disk_mib)
                r = announce(vm, &control, 0, disk_mib);
        for (size_t i = 0; r >= 0 && i < json_array_size(vm->volumes); i++)
                r = announce(vm, &control, i + 1, field_int(json_array_get(vm->volumes, i), "size_mib"));
        return explain(r, "restoring", fault);
}

int vm_restore(Vm *vm, const Snapshot *snapshot, int64_t disk_mib, Fault *fault) {
        HOLD_SLOT(&vm->worker->slots);

        int r = restore_once(vm, snapshot, disk_mib, fault);
        if (r != -ENOEXEC || !vm->base.text[0])
                return r;

        /* The snapshot is whole by itself, and must not be given up for a fault of its base. */
        log_warning("Restoring %s again, without its base. The failure was: %s", vm->machine.text,
                    fault->message);
        vm->base = (Uuid) {};
        *fault = (Fault) {};
        return restore_once(vm, snapshot, disk_mib, fault);
}

int vm_pause(Vm *vm, Fault *fault) {
        auto_control Control control;
        int r = control_open(vm, CONTROL_TIMEOUT, &control, fault);
        return explain(r < 0 ? r : vm->driver->pause(&control), "pausing", fault);
}

int vm_resume(Vm *vm, Fault *fault) {
        auto_control Control control;
        int r = control_open(vm, TRANSFER_TIMEOUT, &control, fault);
        if (r >= 0)
                r = vm->driver->resume(&control);
        if (r >= 0)
                r = limit_drives(vm, &control, vm->worker->disk_limits);
        return explain(r < 0 ? r : limit_cgroup(vm, vm->worker->disk_limits, fault), "resuming", fault);
}

static int claim_room(Vm *vm, int64_t mib, bool is_promised, RoomUse use, Fault *fault) {
        auto_reply IpcReply reply = {};

        int r = host_call(HOSTD_METHOD("ClaimRoom"),
                          json_pack("{ss sI sb sb}", "machine", vm->machine.text, "mib", (json_int_t) mib,
                                    "is_promised", is_promised, "may_use_reserve", use == ROOM_IN_RESERVE),
                          &reply, fault);
        return r < 0 ? r : reply.n_fds == 1 ? TAKE_FD(reply.fds[0]) : -EPROTO;
}

int vm_exempt_from_hold(Vm *vm, int64_t memory_mib, RoomUse use, Fault *fault) {
        return claim_room(vm, memory_mib, false, use, fault);
}

static int write_snapshot(Vm *vm, Save *save, Fault *fault) {
        /* Only Firecracker can save just the pages that have changed since the restore. */
        const char *parent = vm->driver == &firecracker_driver ? save->parent : NULL;
        auto_reply IpcReply plan = {};

        int r = host_call(HOSTD_METHOD("PrepareSave"),
                          vm_parameters(vm, json_pack("{ss?}", "snapshot", parent)), &plan, fault);
        if (r < 0)
                return r;

        auto_control Control control;
        r = control_open(vm, SAVE_STALL_TIMEOUT, &control, fault);
        control.on_silence = follow_save;
        vm->save_deadline = after(TRANSFER_TIMEOUT + save->memory_mib / SAVE_MIBPS_MIN * SEC);
        if (r >= 0)
                r = vm->driver->pause(&control);
        if (r >= 0)
                r = vm->driver->save(&control, field_bool(plan.body, "is_full"));
        if (r < 0)
                return explain(r, "saving", fault);

        text_make_printable(text_set(save->version, "%s", control.version));
        return host_call(HOSTD_METHOD("Seal"),
                         vm_parameters(vm, json_pack("{ss}", "snapshot", save->snapshot)), NULL, fault);
}

int vm_save(Vm *vm, Save *save, Fault *fault) {
        HOLD_SLOT(&vm->worker->save_slots);

        /* The VMM's resident size is no bound: Firecracker also writes the pages that its guest has freed. */
        int64_t mib = save->memory_mib + save->memory_mib / SAVE_OVERHEAD_SHARE + DEVICE_STATE_MIB;
        auto_fd int claim = claim_room(vm, mib, true, save->use, fault);
        if (claim < 0)
                return claim;

        int r = write_snapshot(vm, save, fault);
        if (r >= 0)
                return r;

        /* The pool is measured before the save's files are removed, and without the save's own claim, so that
         * it looks as it did to the VMM. */
        fd_close(&claim);
        (void) blame_low_pool(fault);
        (void) host_call(HOSTD_METHOD("DiscardSave"), vm_parameters(vm, NULL), NULL, &(Fault) {});
        return r;
}

int vm_save_drive(Vm *vm, size_t drive, const char *snapshot, Fault *fault) {
        int r = vm_pause(vm, fault);

        return r < 0 ? r
                     : host_call(HOSTD_METHOD("Seal"),
                                 vm_parameters(vm, json_pack("{ss sI}", "snapshot", snapshot, "drive",
                                                             (json_int_t) drive)),
                                 NULL, fault);
}

int vm_save_stopped(Vm *vm, const char *snapshot, Fault *fault) {
        return host_call(HOSTD_METHOD("Seal"),
                         vm_parameters(vm, json_pack("{ss sb}", "snapshot", snapshot, "is_stopped", true)),
                         NULL, fault);
}

int vm_grow(Vm *vm, size_t drive, int64_t size_mib, Fault *fault) {
        int r = host_call(HOSTD_METHOD("Grow"),
                          vm_parameters(vm, json_pack("{sI sI}", "drive", (json_int_t) drive, "size_mib",
                                                      (json_int_t) size_mib)),
                          NULL, fault);
        if (r < 0)
                return r;

        auto_control Control control;
        r = control_open(vm, CONTROL_TIMEOUT, &control, fault);
        return explain(r < 0 ? r : announce(vm, &control, drive, size_mib), "growing a drive", fault);
}

int vm_fill_scratch(Vm *vm, size_t drive, const json_t *volume, Fault *fault) {
        return host_call(HOSTD_METHOD("FillScratch"),
                         vm_parameters(vm, json_merge(json_pick(volume, "image", "size_mib"),
                                                      json_pack("{sI}", "drive", (json_int_t) drive))),
                         NULL, fault);
}

int vm_punch(Vm *vm, size_t drive, const json_t *extents, Fault *fault) {
        return host_call(
                HOSTD_METHOD("Punch"),
                vm_parameters(vm, json_pack("{sI sO}", "drive", (json_int_t) drive, "extents", extents)),
                NULL, fault);
}

int vm_set_cpu(Vm *vm, int64_t vcpu, Fault *fault) {
        return host_call(HOSTD_METHOD("SetCpu"),
                         vm_parameters(vm, json_pack("{sI sb}", "vcpu", (json_int_t) vcpu, "is_background",
                                                     vm->is_background)),
                         NULL, fault);
}

int vm_kill(Vm *vm, Fault *fault) {
        vm_done(vm);
        return host_call(HOSTD_METHOD("Kill"), vm_parameters(vm, NULL), NULL, fault);
}

int vm_reset_disk(Vm *vm, const char *snapshot, Fault *fault) {
        vm_done(vm);
        return host_call(HOSTD_METHOD("ResetDisk"),
                         vm_parameters(vm, json_pack("{ss}", "snapshot", snapshot)), NULL, fault);
}

int vm_remove(Vm *vm, Fault *fault) {
        vm_done(vm);
        return host_call(HOSTD_METHOD("RemoveMachine"), vm_parameters(vm, NULL), NULL, fault);
}

void vm_log_console(const Vm *vm) {
        char tail[CONSOLE_TAIL_SIZE + 1] = {};

        /* The VMM shares this file offset, so it tells how much was written. */
        off_t end = lseek(vm->console, 0, SEEK_CUR);
        if (end == 0)
                log_warning("The console of %s is empty", vm->machine.text);
        if (end > 0 && pread(vm->console, tail, CONSOLE_TAIL_SIZE, MAX(end - CONSOLE_TAIL_SIZE, 0)) > 0)
                log_warning("The console of %s ends: %s", vm->machine.text, tail);
}
