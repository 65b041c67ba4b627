/* spawn.h: has a launcher make a VMM's cgroup and root, and start the child that becomes the VMM, with its
 * write guard. */
#pragma once

#include "hostd/host.h"

/* Each of these is -EBADF if it was not made. */
typedef struct Spawned {
        int vmm, guard; /* Their pidfds. Both are children of the daemon, which must reap them. */
        int root, console;
        int report; /* A pipe. The child writes a JailFailure to it, or closes it by executing the VMM. */
} Spawned;

void spawned_done(Spawned *spawned);

/* Fills in *ret even if it fails. */
int spawn_vmm(Host *host, const LaunchSpec *spec, Spawned *ret);
