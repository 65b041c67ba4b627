/* driver.h: what the worker asks of a VMM. The same kernel, disk and agent run under each. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/clock.h"
#include "lib/store/store.h"

/* A connection to a VMM's API. Its replies are untrusted. */
typedef struct Control {
        int fd;
        Buffer input;
        usec_t deadline;
        Fault *fault;
        char version[32]; /* Known after save(). */
        uint64_t requests, events;
} Control;

#define CONTROL_REPLY_MAX (64 * KIB)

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
        int (*save)(Control *control); /* Of a paused VM. */
} Driver;

extern const Driver firecracker_driver, qemu_kvm_driver, qemu_driver;
