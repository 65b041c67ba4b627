/* driver.h: what the worker asks of a VMM. The same kernel, disk and agent run under each. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/clock.h"
#include "lib/model/store.h"
#include "lib/task/task.h"

/* A connection to a VMM's API. Its replies are untrusted. */
typedef struct Control {
        int fd;
        Buffer input;
        usec_t deadline;
        Fault *fault;
        char version[32]; /* Known after save(). */
        uint64_t requests, events;

        /* Optional. Asked while the VMM is silent, and ends the wait with -ENOSPC if it says yes. */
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
        int (*announce_size)(Control *control, const char *drive,
                             int64_t size_mib); /* "disk", "volume0" ... */
        int (*pause)(Control *control);
        int (*resume)(Control *control);
        int (*save)(Control *control,
                    bool is_full); /* Of a paused VM. Unless is_full, a difference will do. */
} Driver;

extern const Driver firecracker_driver, qemu_kvm_driver, qemu_driver;
