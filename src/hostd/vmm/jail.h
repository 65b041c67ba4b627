/* jail.h: what runs in the child that becomes a VMM. */
#pragma once

#include <stdint.h>

#include "hostd/host.h"

/* jail.c */

#define JAIL_CONTROL_SOCKET "control.sock"

/* The descriptors that QEMU inherits. */
#define QEMU_TAP_FD 3
#define QEMU_CONTROL_FD 4

typedef struct JailFailure {
        int error;
        char step[64];
} JailFailure;

/* Returns a small tmpfs, not mounted anywhere yet, that will be the VMM's root. */
int jail_make_root(uid_t uid);

/* Raises a running VMM's limit on the size of files. It switches to the VMM's user, so call it in a child. */
int jail_raise_file_size(pid_t vmm, int64_t size_mib);

/* Runs in a new child, already in its cgroup and in new PID, mount, IPC and UTS namespaces. It executes the
 * VMM, or writes a JailFailure to report. guard is the pipe for guard_submit(). */
_Noreturn void jail_run(LaunchSpec *spec, int root, int console, int report, int guard);

/* command.c */

/* Executes Firecracker's jailer. It returns only on failure. */
int exec_jailer(const LaunchSpec *spec, const char *jail_base);

/* Executes QEMU, from inside the jail. The VM stays stopped until space-worker starts it. It returns only on
 * failure. */
int exec_qemu(const LaunchSpec *spec);

/* tsc.c */

/* Measures the rate of the host's time stamp counter. It sleeps for 50 ms, so call it in a child. */
uint64_t tsc_measure_khz(void);
