/* launch.c: the daemon's side of a launch. jail.c is the child's side.
 *
 * The daemon picks a UID, makes the jail's root and the cgroup, and clones a child into them. The child
 * reports a failure on a pipe, which its exec() closes if all goes well. The daemon then installs the
 * network's rules and waits until the VMM takes connections. The guest does not run yet: space-worker starts
 * it through the VMM's API. */
#include "hostd/vmm/launch.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "hostd/child.h"
#include "hostd/isolation/cgroup.h"
#include "hostd/isolation/uid.h"
#include "hostd/network/network.h"
#include "hostd/vmm/guard.h"
#include "hostd/vmm/jail.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/host/jail.h"

#define LAUNCH_TIMEOUT (60 * SEC)

static int on_jail_event(sd_event_source *, int fd, uint32_t, void *host) {
        char events[4096];

        while (read(fd, events, sizeof(events)) > 0)
                continue;
        wait_queue_wake(&((Host *) host)->jail_events);
        return 0;
}

int launch_setup(Host *host) {
        /* One inotify descriptor serves all launches, because closing one takes milliseconds. */
        host->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
        if (host->inotify < 0)
                return negative_errno();

        return sd_event_add_io(task_event(), NULL, host->inotify, EPOLLIN, on_jail_event, host);
}

int end_vmm(Host *host, const char *machine) {
        int r = cgroup_destroy(host, VMM_GROUP(machine));
        if (r >= 0)
                r = tproxy_remove(host, machine);
        if (r >= 0)
                uid_release(host, machine);
        return r;
}

/* A guest decides how much its console prints. A file that cannot grow bounds that, and needs no reader. */
static int make_console(void) {
        auto_fd int fd = memfd_create("console", MFD_CLOEXEC | MFD_ALLOW_SEALING);
        if (fd < 0 || ftruncate(fd, CONSOLE_SIZE) < 0 ||
            fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
                return negative_errno();
        return TAKE_FD(fd);
}

static int on_vmm_exit(sd_event_source *source, int pidfd, uint32_t, void *host) {
        (void) waitid(P_PIDFD, (id_t) pidfd, &(siginfo_t) {}, WEXITED | WNOHANG);
        wait_queue_wake(&((Host *) host)->jail_events);
        sd_event_source_disable_unref(source);
        return 0;
}

/* Starts the child that becomes the VMM, and its write guard. */
static int fork_guarded(Host *host, LaunchSpec *spec, int root, int console, int report, int *ret_pidfd) {
        int ends[2];

        auto_fd int group = cgroup_create(host, spec);
        if (group < 0 || pipe2(ends, O_CLOEXEC) < 0)
                return group < 0 ? group : negative_errno();

        auto_fd int await_guard = ends[0], guard_ready = ends[1];
        pid_t pid = clone_into(group, ret_pidfd);
        if (pid == 0) {
                fd_close(&guard_ready);
                jail_run(spec, root, console, report, await_guard);
        }

        int r = pid < 0 ? pid : watch_exit(*ret_pidfd, on_vmm_exit, host);
        return r < 0 ? r : guard_start(host, spec, pid, *ret_pidfd, guard_ready);
}

/* Returns the VMM's pidfd once it has been executed. */
static int spawn(Host *host, LaunchSpec *spec, int root, int console, usec_t deadline, Fault *fault) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
                return negative_errno();

        auto_fd int report = ends[0], pidfd = -EBADF;
        int r = fork_guarded(host, spec, root, console, ends[1], &pidfd);
        fd_close(&ends[1]);
        if (r < 0)
                return r;

        auto_buffer Buffer message = {};
        r = task_read(report, &message, sizeof(JailFailure), deadline);
        if (r == -ECONNRESET)
                return TAKE_FD(pidfd);
        if (r < 0 || message.size != sizeof(JailFailure))
                return r < 0 ? r : -EPROTO;

        JailFailure failure;
        memcpy(&failure, buffer_data(&message), sizeof(failure));
        fault_set(fault, FAULT_RUNTIME, "the VM could not %s: %s", failure.step, strerror(-failure.error));
        return failure.error;
}

/* Connects to the VMM's API socket. The VMM can write to its root, so a symbolic link under that name must
 * not be followed. */
static int connect_in(int root) {
        struct stat status;
        auto_fd int file = openat(root, JAIL_CONTROL_SOCKET, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (file < 0 || fstat(file, &status) < 0)
                return negative_errno();
        if (!S_ISSOCK(status.st_mode))
                return -ENOTSOCK;

        struct sockaddr_un address = { .sun_family = AF_UNIX };
        text_set(address.sun_path, "/proc/self/fd/%d", file);

        auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (fd < 0 || connect(fd, (const struct sockaddr *) &address, sizeof(address)) < 0)
                return negative_errno();
        return TAKE_FD(fd);
}

/* Waits for Firecracker's API socket. Firecracker must make that itself, since its jailer lets no descriptor
 * through. */
static int await_firecracker(Host *host, int root, int pidfd, usec_t deadline) {
        int watch = inotify_add_watch(host->inotify, FORMAT("/proc/self/fd/%d", root), IN_CREATE);
        if (watch < 0)
                return negative_errno();

        int r = 0;
        while (r >= 0) {
                auto_fd int control = connect_in(root);
                if (control >= 0)
                        break;

                if (pidfd_has_exited(pidfd))
                        r = -ESRCH;
                else if (control == -ECONNREFUSED && monotonic() < deadline)
                        task_sleep(MSEC); /* It is between bind() and listen(). */
                else
                        r = control == -ENOENT ? wait_queue_wait(&host->jail_events, deadline) : control;
        }
        inotify_rm_watch(host->inotify, watch);
        return r;
}

static int start_vmm(Host *host, LaunchSpec *spec, int console, Fault *fault) {
        usec_t deadline = after(LAUNCH_TIMEOUT);

        int r = uid_acquire(host, spec->machine.text, &spec->uid);
        if (r < 0)
                return r;

        auto_fd int root = jail_make_root(spec->uid);
        if (root < 0)
                return root;

        /* The child writes the plan, and the guard reads it. */
        auto_fd int overlay = spec->overlay =
                spec->base.text[0] ? memfd_create("overlay", MFD_CLOEXEC) : -EBADF;
        if (spec->base.text[0] && overlay < 0)
                return negative_errno();

        auto_fd int pidfd = spawn(host, spec, root, console, deadline, fault);
        if (pidfd < 0)
                return pidfd;

        /* A VMM that has exited counts as launched: the caller finds that out, and reads why on the console.
         */
        r = tproxy_open(host, spec->machine.text, pidfd);
        if (r < 0 && r != -ESRCH)
                fault_set(fault, FAULT_RUNTIME, "the VM could not get its network: %s", strerror(-r));
        if (r >= 0 && spec->firecracker)
                r = await_firecracker(host, root, pidfd, deadline);
        return r < 0 && r != -ESRCH ? r : TAKE_FD(pidfd);
}

int launch_vmm(Host *host, LaunchSpec *spec, int *ret_pidfd, int *ret_console, Fault *fault) {
        int r = end_vmm(host, spec->machine.text);
        if (r < 0)
                return r;

        auto_fd int console = make_console();
        if (console < 0)
                return console;

        int pidfd = start_vmm(host, spec, console, fault);
        if (pidfd < 0) {
                (void) end_vmm(host, spec->machine.text);
                return pidfd;
        }

        *ret_pidfd = pidfd;
        *ret_console = TAKE_FD(console);
        return 0;
}

int connect_vmm(const Host *host, const char *machine) {
        pid_t pid;
        auto_fd int pidfd = cgroup_open_vmm(host, machine, &pid);
        if (pidfd < 0)
                return pidfd;

        auto_fd int root = open(FORMAT("/proc/%d/root", pid), O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (root < 0 || pidfd_has_exited(pidfd))
                return root < 0 && errno != ENOENT ? negative_errno() : -ESRCH;
        return connect_in(root);
}
