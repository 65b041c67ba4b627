/* seccomp.c: the system calls that a gateway may make. It parses hostile bytes, so on top of its jail it
 * gives up all others, among them those that start a program or a process. */
#include "gateway/seccomp.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "lib/base/macro.h"

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define ALLOW_IF(value)                                                                                      \
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (value), 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define ALLOW(name) ALLOW_IF(SYS_##name)

int seccomp_confine_self(void) {
        /* clang-format off */
        static struct sock_filter filter[] = {
                LOAD(arch),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                LOAD(nr),

                ALLOW(recvfrom), ALLOW(sendto), ALLOW(recvmsg), ALLOW(sendmsg), ALLOW(read), ALLOW(write),
                ALLOW(writev), ALLOW(accept4), ALLOW(bind), ALLOW(connect), ALLOW(shutdown),
                ALLOW(getsockname), ALLOW(getpeername), ALLOW(getsockopt), ALLOW(setsockopt), ALLOW(close),
                ALLOW(fcntl),

                ALLOW(epoll_create1), ALLOW(epoll_ctl), ALLOW(epoll_wait), ALLOW(epoll_pwait), ALLOW(epoll_pwait2),
                ALLOW(timerfd_create), ALLOW(timerfd_settime), ALLOW(clock_gettime), ALLOW(gettimeofday),
                ALLOW(time), ALLOW(restart_syscall),

                /* These are for the trusted CAs, which OpenSSL reads as it needs them. */
                ALLOW(openat), ALLOW(fstat), ALLOW(newfstatat), ALLOW(lseek),

                ALLOW(brk), ALLOW(mmap), ALLOW(munmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(madvise),
                ALLOW(futex), ALLOW(getrandom), ALLOW(getpid), ALLOW(gettid), ALLOW(getuid), ALLOW(geteuid),
                ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn), ALLOW(exit_group),

                /* Netlink would list all of the node's connections, and so those of other tenants. */
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 5),
                LOAD(args[0]), ALLOW_IF(AF_INET), ALLOW_IF(AF_UNIX),

                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        };
        /* clang-format on */

        /* The process holds secrets, so it must not be dumped or traced. */
        if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
                return negative_errno();
        return checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                             &(struct sock_fprog) { ELEMENTSOF(filter), filter }));
}
