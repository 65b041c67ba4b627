/* jail.h: the child that becomes a VMM. */
#pragma once

#include "hostd/host.h"

#define JAIL_CONTROL_SOCKET "control.sock"

/* The descriptors that QEMU inherits. */
#define QEMU_TAP_FD 3
#define QEMU_CONTROL_FD 4

typedef struct JailFailure {
        int error;
        char step[64];
} JailFailure;

/* A small tmpfs, not mounted anywhere yet, that will be the VMM's root. */
int jail_make_root(uid_t uid);

/* For a child, which becomes the VMM's user. */
int jail_raise_file_size(pid_t vmm, int64_t size_mib);

/* Runs in a new child, already in its cgroup and in new PID, mount, IPC and UTS namespaces. It executes the
 * VMM, or writes a JailFailure to report. guard is the pipe for guard_submit(). */
_Noreturn void jail_run(LaunchSpec *spec, int root, int console, int report, int guard);
