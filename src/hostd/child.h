/* child.h: slow work in a child process, so that the loop never waits for a disk. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/base/clock.h"

/* In a child that executes nothing: closes all but the standard descriptors. */
int close_inherited(void);

/* Returns what the function returned: zero or a negative errno. */
int run_in_child(int (*function)(const void *userdata), const void *userdata);

/* The handler gets a copy of the pidfd. It must reap the process, and drop the source. */
int watch_exit(int pidfd, sd_event_io_handler_t handler, void *userdata);
/* Reaps the child whenever it ends. Takes nothing from it. */
int reap_later(pid_t pid);

/* Waits for the process to end, and reaps it if it is ours. Returns its exit code, or -errno. */
int await_exit(int pidfd, usec_t deadline);

/* Like fork(), but the child is born in the cgroup. */
int fork_into(int group, int *ret_pidfd);

/* The same, and also in new PID, mount, IPC, UTS and cgroup namespaces. */
int clone_into(int group, int *ret_pidfd);
