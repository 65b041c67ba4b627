/* driver.h: what the worker asks of a VMM. The same kernel, disk and agent run under each. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/clock.h"
#include "lib/base/fault.h"
#include "lib/model/shape.h"
#include "lib/task/task.h"

/* A connection to a VMM's API. Its replies are untrusted. */
typedef struct Control {
        int fd;
        Buffer input;
        usec_t deadline;
        Fault *fault;
        char version[32]; /* Known after save(). */
        uint64_t requests, events;

        /* May be NULL. It is called while the VMM is silent. It may put the deadline off, and an error that
         * it returns ends the wait. */
        int (*on_silence)(struct Control *control);
        void *userdata;
} Control;

#define CONTROL_REPLY_MAX (64 * KIB)
#define CONTROL_SILENCE (2 * SEC)

/* Appends more of the VMM's reply to the input. */
static inline int control_read(Control *control) {
        for (;;) {
                usec_t deadline = after(CONTROL_SILENCE);

                int r = task_read(control->fd, &control->input, 4 * KIB, MIN(deadline, control->deadline));
                if (r != -ETIMEDOUT || deadline >= control->deadline)
                        return r;

                r = control->on_silence ? control->on_silence(control) : 0;
                if (r < 0)
                        return r;
        }
}

/* How fast a guest may use a drive, reads and writes together. Zero is no limit. */
typedef struct DiskLimits {
        int64_t mibps, iops;
} DiskLimits;

/* Each returns -EREMOTE, with the fault filled in, if the VMM refuses. pause() and resume() succeed if the VM
 * is in that state already. */
typedef struct Driver {
        const char *name;
        int (*greet)(Control *control);
        /* Gets an answer from the thread that runs the VM's devices. NULL if greet() does that already. */
        int (*ping)(Control *control);
        int (*boot)(Control *control, Shape shape, size_t volume_slots);
        int (*restore)(Control *control);
        /* Tells the guest that a drive has grown. The drives are "disk", "volume0" and so on. */
        int (*announce_size)(Control *control, const char *drive, int64_t size_mib);
        /* NULL for a VMM that is limited by its cgroup alone. */
        int (*limit_drive)(Control *control, const char *drive, DiskLimits limits);
        int (*pause)(Control *control);
        int (*resume)(Control *control);
        /* Saves a paused VM. Unless is_full, it may write only the pages that changed since the restore. */
        int (*save)(Control *control, bool is_full);
} Driver;

extern const Driver firecracker_driver, qemu_kvm_driver, qemu_driver;
