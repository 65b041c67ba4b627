/* guard.c: starts a VMM's write guard, and installs the seccomp filter that hands writes to it. guard.h
 * explains the mechanism. */
#include "hostd/vmm/guard.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "hostd/child.h"
#include "hostd/isolation/cgroup.h"
#include "hostd/vmm/overlay.h"
#include "lib/base/log.h"

/* Firecracker also uses write() for its eventfds and its console, very often, and never for more than this.
 */
#define SIGNAL_SIZE_MAX 8

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define RETURN_FOR(call, action)                                                                             \
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (call), 0, 1), BPF_STMT(BPF_RET | BPF_K, (action))

int guard_submit(const LaunchSpec *spec, int ready) {
        struct sock_filter filter[] = {
                LOAD(nr),
                RETURN_FOR(SYS_pwrite64, SECCOMP_RET_TRACE),
                RETURN_FOR(SYS_pwritev, SECCOMP_RET_TRACE),
                RETURN_FOR(SYS_pwritev2, SECCOMP_RET_TRACE),
                RETURN_FOR(SYS_fallocate, SECCOMP_RET_TRACE),
                RETURN_FOR(SYS_fsync, SECCOMP_RET_TRACE),
                RETURN_FOR(SYS_fdatasync, SECCOMP_RET_TRACE),
                /* The VMM inherits the daemon's filter, which allows ptrace only because guards need it. */
                RETURN_FOR(SYS_ptrace, SECCOMP_RET_ERRNO | EPERM),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 4),
                LOAD(args[3]),
                RETURN_FOR(MEMORY_MAP_FLAGS, spec->shares_base ? SECCOMP_RET_TRACE : SECCOMP_RET_ALLOW),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 0, 3),
                LOAD(args[2]),
                BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, SIGNAL_SIZE_MAX, 0, 1),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };
        char byte;

        ssize_t count = read(ready, &byte, 1);
        if (count <= 0)
                return count < 0 ? negative_errno() : -ECHILD;
        return checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                             &(struct sock_fprog) { ELEMENTSOF(filter), filter }));
}

static int become_guard(const LaunchSpec *spec, pid_t vmm, int freezer, int ready) {
        int kept[] = { freezer, ready, spec->overlay };
        int count = spec->overlay >= 0 ? 3 : 2;

        /* All are first copied to higher numbers, since one may have the number that another must get. */
        for (int i = 0; i < count; i++)
                kept[i] = fcntl(kept[i], F_DUPFD_CLOEXEC, GUARD_OVERLAY_FD + 1);
        for (int i = 0; i < count; i++)
                if (dup2(kept[i], GUARD_FREEZER_FD + i) < 0)
                        return negative_errno();
        if (close_range((unsigned) (GUARD_FREEZER_FD + count), UINT_MAX, 0) < 0 || setsid() < 0)
                return negative_errno();

        return checked(execle(GUARD_PROGRAM, "space-write-guard", spec->machine.text, FORMAT("%d", vmm),
                              FORMAT("%u", spec->uid), NULL, (char *[]) { NULL }));
}

/* A process that is traced can be reaped only after its tracer has seen it end. */
static int on_guard_exit(sd_event_source *source, int pidfd, uint32_t, void *userdata) {
        auto_fd int vmm_pidfd = (int) (intptr_t) userdata;

        (void) waitid(P_PIDFD, (id_t) pidfd, &(siginfo_t) {}, WEXITED | WNOHANG);
        (void) waitid(P_PIDFD, (id_t) vmm_pidfd, &(siginfo_t) {}, WEXITED | WNOHANG);
        sd_event_source_disable_unref(source);
        return 0;
}

int guard_follow(int pidfd, int vmm_pidfd) {
        auto_fd int copy = checked(fcntl(vmm_pidfd, F_DUPFD_CLOEXEC, 0));

        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        int r = copy < 0 ? copy : watch_exit(pidfd, on_guard_exit, (void *) (intptr_t) copy);
        if (r >= 0)
                TAKE_FD(copy);
        return r;
}

int guard_start(const Host *host, const LaunchSpec *spec, pid_t vmm, int ready, int *ret_pidfd) {
        auto_fd int freezer = cgroup_open_freezer(host, spec->machine.text), group = cgroup_open_guards(host);
        if (freezer < 0 || group < 0)
                return MIN(freezer, group);

        int r = clone_sibling_into(group, 0, ret_pidfd);
        if (r == 0) {
                log_errno(become_guard(spec, vmm, freezer, ready), "Cannot start the write guard of %s",
                          spec->machine.text);
                _exit(EXIT_FAILURE);
        }
        return MIN(r, 0);
}
