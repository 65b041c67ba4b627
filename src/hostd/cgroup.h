/* cgroup.h: a cgroup per VM, under space-vms.service and so apart from every daemon. */
#pragma once

#include "hostd/host.h"

/* Opens the delegated group, and turns on the controllers that the kernel offers there. */
int cgroup_setup(Host *host);

/* Returns the group, open, with its limits set. */
int cgroup_create(const Host *host, const LaunchSpec *spec);

int cgroup_set_cpu(const Host *host, const char *machine, int64_t vcpu);

/* Returns a pidfd of the machine's VMM, or -ESRCH. */
int cgroup_open_vmm(const Host *host, const char *machine, pid_t *ret_pid);

/* Kills the VMM, waits until it is gone, and removes the group. Succeeds if there is none. */
int cgroup_destroy(const Host *host, const char *machine);
