/* usage.h: what the kernel knows of a VMM's work, which tells one that is slow from one that hangs. */
#pragma once

#include "hostd/host.h"

typedef struct VmmUsage {
        int64_t io_bytes; /* All that it has read and written so far. */
        int64_t resident_mib;
        bool waits_for_disk; /* One of its threads is in an uninterruptible sleep. */
} VmmUsage;

/* Fails with -ESRCH if the machine has no VMM. */
int vmm_measure(const Host *host, const char *machine, VmmUsage *ret);
