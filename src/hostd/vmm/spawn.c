/* spawn.c: a launcher's part of a launch. All but spawn_vmm() runs in the launcher. */
#include "hostd/vmm/spawn.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "hostd/child.h"
#include "hostd/isolation/cgroup.h"
#include "hostd/launcher.h"
#include "hostd/vmm/guard.h"
#include "hostd/vmm/jail.h"
#include "lib/base/encoding.h"
#include "lib/host/jail.h"

/* A LaunchSpec, with the texts that it points to. Those that are NULL there are empty here. */
typedef struct Order {
        LaunchSpec spec;
        Digest kit, template;
        Uuid snapshot;
} Order;

static_assert(sizeof(Order) <= LAUNCHER_ARGUMENT_SIZE_MAX);

enum {
        FD_VMM,
        FD_GUARD,
        FD_ROOT,
        FD_CONSOLE,
        FD_REPORT,
};

void spawned_done(Spawned *spawned) {
        fd_close(&spawned->vmm);
        fd_close(&spawned->guard);
        fd_close(&spawned->root);
        fd_close(&spawned->console);
        fd_close(&spawned->report);
}

/* A guest decides how much its console prints. A file that cannot grow bounds that, and needs no reader. */
static int make_console(void) {
        auto_fd int fd = memfd_create("console", MFD_CLOEXEC | MFD_ALLOW_SEALING);
        if (fd < 0 || ftruncate(fd, CONSOLE_SIZE) < 0 ||
            fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
                return negative_errno();
        return TAKE_FD(fd);
}

static int fork_guarded(const Host *host, LaunchSpec *spec, int report, int *fds) {
        int ends[2];

        auto_fd int group = cgroup_create(host, spec);
        if (group < 0 || pipe2(ends, O_CLOEXEC) < 0)
                return group < 0 ? group : negative_errno();

        auto_fd int await_guard = ends[0], guard_ready = ends[1];
        pid_t pid = clone_sibling_into(group, JAIL_NAMESPACES, &fds[FD_VMM]);
        if (pid == 0) {
                fd_close(&guard_ready);
                jail_run(spec, fds[FD_ROOT], fds[FD_CONSOLE], report, await_guard);
        }
        return pid < 0 ? pid : guard_start(host, spec, pid, guard_ready, &fds[FD_GUARD]);
}

static int carry_out(const Host *host, void *argument, LauncherFds *made) {
        Order *order = argument;
        LaunchSpec *spec = &order->spec;
        int *fds = made->all, ends[2];

        spec->kit = order->kit.text;
        spec->snapshot = order->snapshot.text[0] ? order->snapshot.text : NULL;
        spec->template = order->template.text[0] ? order->template.text : NULL;

        int r = fds[FD_CONSOLE] = make_console();
        if (r >= 0)
                r = fds[FD_ROOT] = jail_make_root(spec->uid);
        if (r < 0)
                return r;

        /* The child writes the plan, and the guard reads it. */
        auto_fd int overlay = spec->overlay =
                spec->base.text[0] ? memfd_create("overlay", MFD_CLOEXEC) : -EBADF;
        if ((spec->base.text[0] && overlay < 0) || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
                return negative_errno();

        auto_fd int report = ends[1];
        fds[FD_REPORT] = ends[0];
        return fork_guarded(host, spec, report, fds);
}

int spawn_vmm(Host *host, const LaunchSpec *spec, Spawned *ret) {
        LauncherFds made = LAUNCHER_FDS_INIT;
        Order order = { .spec = *spec };

        text_set(order.kit.text, "%s", spec->kit);
        text_set(order.snapshot.text, "%s", spec->snapshot ?: "");
        text_set(order.template.text, "%s", spec->template ?: "");

        int r = launcher_call(host, carry_out, &order, sizeof(order), &made);
        *ret = (Spawned) { made.all[FD_VMM], made.all[FD_GUARD], made.all[FD_ROOT], made.all[FD_CONSOLE],
                           made.all[FD_REPORT] };
        return r;
}
