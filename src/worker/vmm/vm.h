/* vm.h: one machine's VM, through space-hostd and its driver. It knows nothing of the database. */
#pragma once

#include "lib/model/snapshot.h"
#include "worker/vmm/driver.h"
#include "worker/worker.h"

typedef struct Vm {
        Worker *worker;
        Uuid machine;
        const Driver *driver;
        const json_t *volumes; /* Borrowed from the sandbox's row. NULL for a VM with no slots. */
        Uuid base;             /* If not empty, the snapshot whose memory the next restore may share. */
        bool is_background;    /* Nobody waits for it, as for a spare, so it yields the CPU. */
        int pidfd, console;
        int64_t io_bytes;     /* As of the last vm_makes_progress(). */
        usec_t save_deadline; /* When the save that is under way fails, however well it goes. */
} Vm;

#define VM_INIT(worker_, machine_)                                                                           \
        { .worker = (worker_), .machine = (machine_), .pidfd = -EBADF, .console = -EBADF }

/* Closes the VM's descriptors. The VM runs on. */
void vm_done(Vm *vm);

/* NULL for a name that this release does not know. */
const Driver *driver_by_name(const char *name);

/* Returns 1 if the machine has a live VMM, and adopts one that an earlier worker started. */
int vm_is_alive(Vm *vm, Fault *fault);

/* Both replace any VM that the machine has, and return with the vCPUs running. A cold boot keeps the
 * machine's disk, or else clones the image: a stock template's digest, or a capture's ID. vm_restore()
 * gives -ENOEXEC if the VMM does not take the snapshot. */
int vm_boot(Vm *vm, Shape shape, const char *image, bool for_base, Fault *fault);
int vm_restore(Vm *vm, const Snapshot *snapshot, int64_t disk_mib, Fault *fault);

/* The two halves of a restore. In between, the VMM waits with all its files, and the guest has not run. */
int vm_prestart(Vm *vm, const Snapshot *snapshot, int64_t disk_mib, Fault *fault);
int vm_load(Vm *vm, Fault *fault);

/* Succeeds if the VMM answers within a few seconds. -ENOSPC if the VM is held. */
int vm_ping(Vm *vm);

/* The fields of space-hostd's MeasureVmm. */
typedef struct VmUsage {
        int64_t io_bytes, resident_mib;
        bool waits_for_disk;
} VmUsage;

int vm_measure(Vm *vm, VmUsage *ret);

/* Returns 1 if the VMM waits for a disk, or has read or written since the last call. */
int vm_makes_progress(Vm *vm);

/* Lets the guest flush its caches, and the VMM save its memory, as fast as the disks allow. vm_resume() puts
 * the limits back. */
void vm_lift_disk_limits(Vm *vm);

int vm_pause(Vm *vm, Fault *fault);
int vm_resume(Vm *vm, Fault *fault);

/* What an operation may take from the pool. */
typedef enum RoomUse {
        ROOM_NONE,
        ROOM_ABOVE_RESERVE, /* It stores something new. */
        ROOM_IN_RESERVE,    /* It keeps what a running sandbox already has. */
} RoomUse;

/* Lets the VM run and flush its caches, even if it is held, until the descriptor that this returns is closed.
 * -ENOSPC if the pool has no room for that. */
int vm_exempt_from_hold(Vm *vm, int64_t memory_mib, RoomUse use, Fault *fault);

/* These look for the real cause of a failure. If the VM is frozen by a hold, or for the second if the pool is
 * low, they put that in the fault and return true. */
bool vm_blame_hold(Vm *vm, Fault *fault);
bool blame_low_pool(Fault *fault);

typedef struct Save {
        const char *snapshot;
        const char *parent; /* The snapshot that the VM was restored from, or NULL. */
        int64_t memory_mib;
        RoomUse use;
        char version[32]; /* The VMM's, filled in by the save. */
} Save;

/* Reserves room for all of the VM's memory, pauses it and makes a durable snapshot. A failure leaves
 * no file. */
int vm_save(Vm *vm, Save *save, Fault *fault);

/* Pauses the VM, and makes a durable snapshot of one drive alone. */
int vm_save_drive(Vm *vm, size_t drive, const char *snapshot, Fault *fault);

/* The same for the disk and the volumes of a machine that has no VM. */
int vm_save_stopped(Vm *vm, const char *snapshot, Fault *fault);

/* Drive 0 is the disk, and the volumes follow. vm_punch() needs a paused VM. */
int vm_grow(Vm *vm, size_t drive, int64_t size_mib, Fault *fault);
int vm_punch(Vm *vm, size_t drive, const json_t *extents, Fault *fault);

int vm_set_cpu(Vm *vm, int64_t vcpu, Fault *fault);

/* vm_kill() keeps the disk and makes it durable; vm_remove() removes it. */
int vm_kill(Vm *vm, Fault *fault);
int vm_remove(Vm *vm, Fault *fault);

/* Ends the VM, and durably gives it a snapshot's disk in place of its own. */
int vm_reset_disk(Vm *vm, const char *snapshot, Fault *fault);

/* Writes the last lines of its console to the log. */
void vm_log_console(const Vm *vm);

/* Gives an empty slot of a running VM the volume's "image", or else an empty file system of its "size_mib".
 * The guest sees that once the drive has grown. */
int vm_fill_scratch(Vm *vm, size_t drive, const json_t *volume, Fault *fault);
