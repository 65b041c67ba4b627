/* cgroup.h: users' processes live in one cgroup, apart from the agent, with a child group per command.
 * The outer group is what gets frozen and limited; the inner ones let a kill reach every descendant. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/base/text.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

/* The outer group's directory, and a file in it. */
const char *cgroup_of_users(void);
#define USERS_FILE(name) FORMAT("%s" name, cgroup_of_users())

/* Two groups exist beside those of the commands, which are numbered from 1. Recorders have their own because
 * a new activation kills the helpers, and must not kill them. */
#define GROUP_HELPERS 0
#define GROUP_RECORDERS UINT64_MAX
#define GROUP_NONE (UINT64_MAX - 1) /* For a helper that must work while the rest is frozen. */

/* For systemd, the outer group is all of the tree that the guest can see. */
int cgroup_setup(bool for_systemd);
int cgroup_limit_processes(int64_t max);

/* Waits until everything has stopped, or until the deadline. */
int cgroup_freeze(usec_t deadline);
int cgroup_thaw(void);

json_t *cgroup_stats(void);

int cgroup_create(uint64_t group, int64_t max_processes);
int cgroup_enter(uint64_t group);
int cgroup_enter_as_init(void);
int cgroup_kill(uint64_t group);

/* Returns -EBUSY while a process is left in the group. */
int cgroup_remove(uint64_t group);
