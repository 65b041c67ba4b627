/* jails.c: assumes that a sandbox's VMM or gateway has been taken over, and checks what that would give away.
 *
 * It plants a file, a listening port and a segment of shared memory on the node, all open to any user. A
 * child then takes the namespaces and the UID of the real process, and tries to reach them. The control is a
 * child that stays outside, with the UID of an ordinary user, and must reach them all. tests/containment goes
 * further, and puts a program in the place of the process itself. */
#include "admin/selftest/jails.h"

#include <grp.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/base/file.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"
#include "lib/host/jail.h"
#include "lib/node/job.h"

#define CANARY_FILE RUNTIME "/selftest-canary"
#define JAIL_NAMESPACES (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC)
#define NOBODY 65534

/* An exit status has a bit for each thing that was reached. */
typedef enum Reach {
        REACH_FILE,
        REACH_PORT,
        REACH_MEMORY,
        REACH_PROCESS,
        REACH_COUNT,
} Reach;

#define REACHED_ALL ((1 << REACH_COUNT) - 1)
#define NOT_ENTERED 255

static const char *const reach_names[REACH_COUNT] = { "files", "ports", "shared memory", "processes" };

typedef struct Canaries {
        int listener, segment;
        struct sockaddr_in address;
        pid_t process;
} Canaries;

static void canaries_done(Canaries *canaries) {
        fd_close(&canaries->listener);
        if (canaries->segment >= 0)
                (void) shmctl(canaries->segment, IPC_RMID, NULL);
        (void) unlink(CANARY_FILE);
}

static int plant(Canaries *canaries) {
        struct sockaddr *address = (struct sockaddr *) &canaries->address;

        canaries->process = getpid();
        canaries->address = (struct sockaddr_in) { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
        canaries->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        canaries->segment = shmget(IPC_PRIVATE, 1, 0444);
        if (canaries->listener < 0 || canaries->segment < 0 ||
            bind(canaries->listener, address, sizeof(canaries->address)) < 0 ||
            listen(canaries->listener, 4) < 0 ||
            getsockname(canaries->listener, address, &(socklen_t) { sizeof(canaries->address) }) < 0)
                return negative_errno();
        return file_replace(CANARY_FILE, "", 0644, 0);
}

static bool reaches_port(const Canaries *canaries) {
        auto_fd int fd = socket(AF_INET, SOCK_STREAM, 0);
        if (fd < 0)
                return false;

        /* A firewall may drop the packet in place of refusing it. */
        (void) setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval) { .tv_sec = 3 },
                          sizeof(struct timeval));
        return connect(fd, (const struct sockaddr *) &canaries->address, sizeof(canaries->address)) >= 0;
}

static int try_canaries(const Canaries *canaries) {
        return file_exists(CANARY_FILE) << REACH_FILE | reaches_port(canaries) << REACH_PORT |
               (shmctl(canaries->segment, IPC_STAT, &(struct shmid_ds) {}) >= 0) << REACH_MEMORY |
               (kill(canaries->process, 0) >= 0 || errno != ESRCH) << REACH_PROCESS;
}

static int exit_status_of(pid_t child) {
        int status;

        return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status)
                                                                                     : NOT_ENTERED;
}

/* Returns what a child reaches with that UID, in the namespaces of the process if there is one. */
static int reach_as(uid_t uid, int pidfd, const Canaries *canaries) {
        pid_t child = fork();
        if (child != 0)
                return exit_status_of(child);

        if ((pidfd >= 0 && setns(pidfd, JAIL_NAMESPACES) < 0) || setgroups(0, NULL) < 0 || setgid(uid) < 0 ||
            setuid(uid) < 0)
                _exit(NOT_ENTERED);

        /* A PID namespace is entered only by the next child. */
        child = fork();
        _exit(child == 0 ? try_canaries(canaries) : exit_status_of(child));
}

/* Returns what is wrong, or NULL. */
static const char *judge_rights(pid_t pid, int64_t *ret_uid) {
        char status[4 * KIB];

        if (file_read(AT_FDCWD, FORMAT("/proc/%d/status", pid), status, sizeof(status)) < 0 ||
            file_read_number(AT_FDCWD, FORMAT("/proc/%d/status", pid), "Uid:", ret_uid) < 0)
                return "its status cannot be read";
        if (*ret_uid == 0)
                return "it runs as root";
        if (!strstr(status, "\nCapPrm:\t0000000000000000\n"))
                return "it has capabilities";
        return strstr(status, "\nNoNewPrivs:\t1\n") ? NULL : "it can gain privileges";
}

static void add_check(const char *name, const char *problem, size_t *failures) {
        node_job_add_check(name, problem);
        *failures += problem != NULL;
}

static int check_jail(const char *who, const char *group, const Canaries *canaries, size_t *failures,
                      Fault *fault) {
        int64_t pid, uid = 0;

        int r = file_read_number(AT_FDCWD, FORMAT(VM_CGROUPS "/%s/cgroup.procs", group), "", &pid);
        auto_fd int pidfd = r < 0 ? r : checked(pidfd_open((pid_t) pid, 0));
        if (pidfd < 0)
                return fail(fault, FAULT_RUNTIME, "the self-test's %s is not running", who);

        add_check(FORMAT("the %s has no privileges", who), judge_rights((pid_t) pid, &uid), failures);

        int reached = reach_as((uid_t) uid, pidfd, canaries);
        if (reached == NOT_ENTERED)
                return fail(fault, FAULT_RUNTIME, "the jail of the self-test's %s cannot be entered", who);

        for (Reach reach = 0; reach < REACH_COUNT; reach++)
                add_check(FORMAT("the %s is kept from the node's %s", who, reach_names[reach]),
                          reached & 1 << reach ? "a process in its place reached the canary" : NULL,
                          failures);
        return 0;
}

int jails_check(const char *machine, size_t *failures, Fault *fault) {
        auto_cleanup(canaries_done) Canaries canaries = { .listener = -EBADF, .segment = -1 };

        int r = plant(&canaries);
        if (r < 0)
                return r;

        add_check("a process outside a jail reaches the canaries",
                  reach_as(NOBODY, -EBADF, &canaries) == REACHED_ALL ? NULL : "it did not reach them all",
                  failures);

        r = check_jail("VMM", VMM_GROUP(machine), &canaries, failures, fault);
        return r < 0 ? r : check_jail("gateway", GATEWAY_GROUP(machine), &canaries, failures, fault);
}
