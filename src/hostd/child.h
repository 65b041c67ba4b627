/* child.h: the daemon's child processes. Work that may wait for a disk runs in one, so the event loop never
 * blocks. */
#pragma once

#include <sched.h>
#include <systemd/sd-event.h>

#include "lib/base/clock.h"

/* Closes all descriptors but the standard three. It is for a child that goes on without an exec(). */
int close_inherited(void);

/* Runs the function in a child while the task waits. Returns the function's result: zero or -errno. */
int run_in_child(int (*function)(const void *userdata), const void *userdata);

/* Calls the handler when the process exits. The handler gets a copy of the pidfd, and must reap the process
 * and drop the event source. */
int watch_exit(int pidfd, sd_event_io_handler_t handler, void *userdata);
/* Reaps the child whenever it ends, and ignores its status. */
int reap_later(pid_t pid);

/* Waits for the process to end, and reaps it if it is ours. Returns its exit code, or -errno. */
int await_exit(int pidfd, usec_t deadline);

#define JAIL_NAMESPACES (CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)

/* Like fork(), but the child is born in the cgroup, and in a jail's namespaces. */
int clone_into(int group, int *ret_pidfd);

/* The same for a launcher (launcher.h), with the namespaces that it names. The new process is a child of the
 * daemon. */
int clone_sibling_into(int group, uint64_t namespaces, int *ret_pidfd);
