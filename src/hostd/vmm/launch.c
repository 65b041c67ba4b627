/* launch.c: the daemon's side of a launch. jail.c is the child's side.
 *
 * The daemon picks a UID. A launcher makes the jail's root and the cgroup, and clones a child into them
 * (spawn.c). The child reports a failure on a pipe, which its exec() closes if all goes well. The daemon then
 * has the network's rules installed, and waits until the VMM takes connections. The guest does not run yet:
 * space-worker starts it through the VMM's API. */
#include "hostd/vmm/launch.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/inotify.h>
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
#include "hostd/vmm/spawn.h"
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

static int on_vmm_exit(sd_event_source *source, int pidfd, uint32_t, void *host) {
        (void) waitid(P_PIDFD, (id_t) pidfd, &(siginfo_t) {}, WEXITED | WNOHANG);
        wait_queue_wake(&((Host *) host)->jail_events);
        sd_event_source_disable_unref(source);
        return 0;
}

/* Whatever has been started must be reaped, even if the rest has failed. */
static int start_child(Host *host, const LaunchSpec *spec, Spawned *ret) {
        int r = spawn_vmm(host, spec, ret);
        int vmm_watch = ret->vmm >= 0 ? watch_exit(ret->vmm, on_vmm_exit, host) : 0;
        int guard_watch = ret->guard >= 0 ? guard_follow(ret->guard, ret->vmm) : 0;

        return r < 0 ? r : MIN(vmm_watch, guard_watch);
}

static int await_exec(int report, usec_t deadline, Fault *fault) {
        auto_buffer Buffer message = {};

        int r = task_read(report, &message, sizeof(JailFailure), deadline);
        if (r == -ECONNRESET)
                return 0;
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

static int start_vmm(Host *host, LaunchSpec *spec, Spawned *spawned, Fault *fault) {
        usec_t deadline = after(LAUNCH_TIMEOUT);

        int r = uid_acquire(host, spec->machine.text, &spec->uid);
        if (r >= 0)
                r = start_child(host, spec, spawned);
        if (r >= 0)
                r = await_exec(spawned->report, deadline, fault);
        if (r < 0)
                return r;

        /* A VMM that has exited counts as launched: the caller finds that out, and reads why on the console.
         */
        r = tproxy_open(host, spec->machine.text, spawned->vmm);
        if (r < 0 && r != -ESRCH)
                fault_set(fault, FAULT_RUNTIME, "the VM could not get its network: %s", strerror(-r));
        if (r >= 0 && spec->firecracker)
                r = await_firecracker(host, spawned->root, spawned->vmm, deadline);
        return r == -ESRCH ? 0 : r;
}

int launch_vmm(Host *host, LaunchSpec *spec, int *ret_pidfd, int *ret_console, Fault *fault) {
        auto_cleanup(spawned_done) Spawned spawned = { -EBADF, -EBADF, -EBADF, -EBADF, -EBADF };

        int r = end_vmm(host, spec->machine.text);
        if (r < 0)
                return r;

        r = start_vmm(host, spec, &spawned, fault);
        if (r < 0) {
                (void) end_vmm(host, spec->machine.text);
                return r;
        }

        *ret_pidfd = TAKE_FD(spawned.vmm);
        *ret_console = TAKE_FD(spawned.console);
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
