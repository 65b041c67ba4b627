/* main.c: starts the processes of space-ingress. ingress.h describes the program.
 *
 * TLS takes most of its time, so it runs as several equal processes that share nothing but the listening
 * socket. The first is the one that systemd knows. If another ends, so does the first, and systemd starts
 * them all again. */
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include "ingress/ingress.h"
#include "lib/base/cpus.h"
#include "lib/base/log.h"
#include "lib/task/daemon.h"
#include "lib/task/stack.h"
#include "lib/task/task.h"

#define PROCESSES_MIN 2
#define PROCESSES_MAX 8

static pid_t children[PROCESSES_MAX];
static size_t n_children;

static size_t count_processes(void) {
        return MIN(cpus_usable(), cpus_for_daemon(PROCESSES_MIN, PROCESSES_MAX));
}

/* Returns in each process. An event loop cannot be inherited, so this comes before there is one. */
static int fork_processes(size_t count) {
        for (pid_t first = getpid(); n_children + 1 < count; n_children++) {
                children[n_children] = fork();
                if (children[n_children] < 0)
                        return negative_errno();
                if (children[n_children] > 0)
                        continue;

                n_children = 0;
                if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || unsetenv("NOTIFY_SOCKET") < 0)
                        return negative_errno();
                return getppid() == first ? 0 : -ESRCH;
        }
        return 0;
}

/* At a stop, systemd signals all of the processes, and a child may well end first. */
static int on_child_exit(sd_event_source *, int pidfd, uint32_t, void *) {
        siginfo_t info = {};

        (void) waitid(P_PIDFD, (id_t) pidfd, &info, WEXITED | WNOHANG);
        if (info.si_code == CLD_EXITED && info.si_status == EXIT_SUCCESS)
                return sd_event_exit(task_event(), EXIT_SUCCESS);

        log_warning("The process %d has failed, with the status or the signal %d", info.si_pid,
                    info.si_status);
        return sd_event_exit(task_event(), EXIT_FAILURE);
}

static int start(void *ingress) {
        int r = stacks_keep_warm();

        for (size_t i = 0; r >= 0 && i < n_children; i++) {
                r = checked(pidfd_open(children[i], 0));
                if (r >= 0)
                        r = sd_event_add_io(task_event(), NULL, r, EPOLLIN, on_child_exit, NULL);
        }
        if (r >= 0)
                r = connections_start(ingress);
        return r < 0 ? log_errno(r, "Cannot serve") : 0;
}

int main(void) {
        Ingress ingress = { count_processes(), .ticket_secret = secret_new() };

        /* The processes share the pages of what OpenSSL loads for this. */
        certificate_reload(&ingress);

        int r = sd_listen_fds(true) == 1 ? fork_processes(ingress.n_processes) : -ENOTSOCK;
        if (r >= 0)
                return daemon_run(start, &ingress);

        log_errno(r, "Cannot start");
        return EXIT_FAILURE;
}
