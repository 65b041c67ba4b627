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

        /* May be NULL. It is called while the VMM is silent, and if it returns true the wait ends with
         * -ENOSPC. */
        bool (*is_held)(struct Control *control);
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
                if (control->is_held && control->is_held(control))
                        return -ENOSPC;
        }
}

/* Each returns -EREMOTE, with the fault filled in, if the VMM refuses. pause() and resume() succeed if the VM
 * is in that state already. */
typedef struct Driver {
        const char *name;
        int (*greet)(Control *control);
        int (*boot)(Control *control, Shape shape, size_t volume_slots);
        int (*restore)(Control *control);
        /* Tells the guest that a drive has grown. The drives are "disk", "volume0" and so on. */
        int (*announce_size)(Control *control, const char *drive, int64_t size_mib);
        int (*pause)(Control *control);
        int (*resume)(Control *control);
        /* Saves a paused VM. Unless is_full, it may write only the pages that changed since the restore. */
        int (*save)(Control *control, bool is_full);
} Driver;

extern const Driver firecracker_driver, qemu_kvm_driver, qemu_driver;
