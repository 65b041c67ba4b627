/* cgroup.h: a cgroup for each VMM and each gateway. They are all under space-vms.service, so restarting a
 * daemon ends none of them. */
#pragma once

#include "hostd/host.h"
#include "lib/base/text.h"
#include "lib/host/jail.h"

/* Opens the delegated group, and turns on the controllers that the kernel offers there. */
int cgroup_setup(Host *host);

/* Creates a VMM's cgroup, sets its limits, and returns a descriptor of it. */
int cgroup_create(const Host *host, const LaunchSpec *spec);

/* A VM in the background gets only the CPU time that the others leave. */
int cgroup_set_cpu(const Host *host, const char *machine, int64_t vcpu, bool is_background);

/* Does nothing on a host that has no io controller. */
int cgroup_limit_writes(const Host *host, const char *machine, WriteLimits limits);

int cgroup_create_for_gateway(const Host *host, const char *machine);

/* Returns a descriptor of the cgroup that all write guards share. A guard must not be in the cgroup that it
 * freezes. */
int cgroup_open_guards(const Host *host);

/* These work on the freezer of a machine's cgroup. A machine that has no cgroup gives -ENOENT. */
int cgroup_open_freezer(const Host *host, const char *machine);
int cgroup_freeze(const Host *host, const char *machine, bool is_frozen);
bool cgroup_is_frozen(const Host *host, const char *machine);

/* Returns the IDs of the machines that have a VMM's cgroup. */
json_t *cgroup_list_machines(const Host *host);

/* Returns a pidfd of the group's one process, or -ESRCH. */
int cgroup_open_process(const Host *host, const char *group, pid_t *ret_pid);

static inline int cgroup_open_vmm(const Host *host, const char *machine, pid_t *ret_pid) {
        return cgroup_open_process(host, VMM_GROUP(machine), ret_pid);
}

/* Both kill the process and wait until it is gone; the second also removes the group. They succeed if there
 * is none. */
int cgroup_kill(const Host *host, const char *group);
int cgroup_destroy(const Host *host, const char *group);
