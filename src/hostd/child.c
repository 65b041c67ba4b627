/* child.c: forks children, into cgroups and namespaces where asked, and waits for them through pidfds. */
#include "hostd/child.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/sched.h>
#include <sys/pidfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/base/file.h"
#include "lib/host/room.h"
#include "lib/task/task.h"

int await_exit(int pidfd, usec_t deadline) {
        int r = task_wait_exit(pidfd, deadline);
        if (r < 0)
                return r;

        siginfo_t info = {};
        if (waitid(P_PIDFD, (id_t) pidfd, &info, WEXITED | WNOHANG) < 0)
                return negative_errno();
        return info.si_code == CLD_EXITED ? info.si_status : -ECANCELED;
}

int close_inherited(void) {
        room_forget_descriptors();
        return checked(close_range(3, UINT_MAX, 0));
}

int run_in_child(int (*function)(const void *userdata), const void *userdata) {
        pid_t pid = fork();
        if (pid < 0)
                return negative_errno();
        if (pid == 0) {
                /* A copy of a client's socket would keep it open after the daemon has closed it. */
                (void) close_inherited();
                _exit(-function(userdata));
        }

        auto_fd int pidfd = pidfd_open(pid, 0);
        if (pidfd < 0) {
                int error = negative_errno();
                kill(pid, SIGKILL);
                waitpid(pid, NULL, 0);
                return error;
        }

        int r = await_exit(pidfd, NEVER);
        return r > 0 ? -r : r;
}

/* The child is born in its cgroup, because moving it there later would wait for an RCU grace period. */
static int clone_with(uint64_t flags, uint64_t exit_signal, int group, int *ret_pidfd) {
        struct clone_args arguments = {
                .flags = CLONE_INTO_CGROUP | CLONE_PIDFD | flags,
                .pidfd = (uintptr_t) ret_pidfd,
                .exit_signal = exit_signal,
                .cgroup = (uint64_t) group,
        };

        *ret_pidfd = -EBADF;
        return checked(syscall(SYS_clone3, &arguments, sizeof(arguments)));
}

int clone_into(int group, int *ret_pidfd) {
        return clone_with(JAIL_NAMESPACES, SIGCHLD, group, ret_pidfd);
}

/* A sibling has its maker's exit signal, and the kernel refuses to be given one. */
int clone_sibling_into(int group, uint64_t namespaces, int *ret_pidfd) {
        return clone_with(namespaces | CLONE_PARENT, 0, group, ret_pidfd);
}

static int on_exit_of_child(sd_event_source *source, int pidfd, uint32_t, void *) {
        (void) waitid(P_PIDFD, (id_t) pidfd, &(siginfo_t) {}, WEXITED | WNOHANG);
        sd_event_source_disable_unref(source);
        return 0;
}

int watch_exit(int pidfd, sd_event_io_handler_t handler, void *userdata) {
        sd_event_source *source;
        auto_fd int copy = fcntl(pidfd, F_DUPFD_CLOEXEC, 0);

        int r = copy < 0 ? negative_errno()
                         : sd_event_add_io(task_event(), &source, copy, EPOLLIN, handler, userdata);
        if (r < 0)
                return r;

        TAKE_FD(copy);
        return sd_event_source_set_io_fd_own(source, true);
}

int reap_later(pid_t pid) {
        auto_fd int pidfd = checked(pidfd_open(pid, 0));

        return pidfd < 0 ? pidfd : watch_exit(pidfd, on_exit_of_child, NULL);
}
