/* launcher.h: processes that do the slow system calls of a launch, so that launches use several CPUs.
 *
 * Making a cgroup, forking twice and installing a namespace's rules takes the kernel milliseconds, for which
 * the daemon's loop would stand still. A fork also copies the table of descriptors, and the daemon has
 * several for each VM. Threads are no way out, since a child of a process that has threads may find malloc()
 * locked.
 *
 * So the daemon forks a few launchers while it is still small. Each is a copy of the daemon as it was then,
 * with the same rights, and runs one function at a time for it. They end with the daemon, and it with them.
 */
#pragma once

#include "hostd/host.h"

#define LAUNCHER_FDS_MAX 5
#define LAUNCHER_ARGUMENT_SIZE_MAX 2048

/* What goes to a launcher, and then what comes back. Those that are not in use are -EBADF. */
typedef struct LauncherFds {
        int all[LAUNCHER_FDS_MAX];
} LauncherFds;

#define LAUNCHER_FDS_INIT                                                                                    \
        {                                                                                                    \
                {                                                                                            \
                        -EBADF, -EBADF, -EBADF, -EBADF, -EBADF                                               \
                }                                                                                            \
        }
void launcher_fds_done(LauncherFds *fds);
#define auto_launcher_fds auto_cleanup(launcher_fds_done)

/* It must not wait for anything but the kernel. It gets a copy of the argument, so that can hold no pointers,
 * and of the host it may use only what was there when the launchers started. */
typedef int (*LauncherFunction)(const Host *host, void *argument, LauncherFds *fds);

int launchers_start(Host *host);

/* Has a launcher call the function, and returns its result. Even after a failure, fds has the descriptors
 * that the function left there. */
int launcher_call(Host *host, LauncherFunction function, const void *argument, size_t size, LauncherFds *fds);
