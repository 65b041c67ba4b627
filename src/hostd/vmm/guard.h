/* guard.h: keeps "no space left" from ever reaching a guest.
 *
 * No look at the free space can promise that, since the room may vanish between two looks. Nor can room be
 * set aside: btrfs puts every write to a cloned file in new blocks. And Firecracker hands any failed write
 * straight to its guest, which then drops the data. So the failure is caught in the system call itself.
 *
 * Each VMM has a guard, the program in write_guard.c, which traces it with ptrace. A seccomp filter stops the
 * VMM only at the calls that can write to a drive, so its vCPUs and its network run untouched. When such a
 * call finds the pool full, the guard freezes the VM's cgroup and winds the thread back to before the call.
 * Whoever thaws the cgroup (see holds.h) thereby makes the write happen again, and the VMM never learns of
 * the first try.
 *
 * The guard belongs to no daemon, and ends with its VMM. If it is killed, the kernel kills the VMM too, so
 * that no VM runs unguarded. */
#pragma once

#include "hostd/host.h"

#define GUARD_PROGRAM "/usr/lib/space/space-write-guard"

/* The descriptors that the guard inherits: its VM's cgroup.freeze, a pipe to which it writes one byte
 * once it traces the VMM, and for a VM with a base the plan of overlay.h. */
#define GUARD_FREEZER_FD 3
#define GUARD_READY_FD 4
#define GUARD_OVERLAY_FD 5

#define SYSCALL_INSTRUCTION_SIZE 2
#define SYSCALL_STOP (SIGTRAP | 0x80)

/* Starts the guard. A launcher calls this while the child that will become the VMM is still preparing. */
int guard_start(const Host *host, const LaunchSpec *spec, pid_t vmm, int ready, int *ret_pidfd);

/* Has the daemon reap the guard when it ends, and then its VMM. */
int guard_follow(int pidfd, int vmm_pidfd);

/* That child calls this. It waits until the guard has attached, and then installs the seccomp filter that
 * stops the child at the calls that write, and at the mapping of memory that it shares with its base. */
int guard_submit(const LaunchSpec *spec, int ready);
