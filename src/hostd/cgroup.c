/* cgroup.c: see cgroup.h. */
#include "hostd/cgroup.h"

#include <inttypes.h>
#include <sys/pidfd.h>

#include "hostd/child.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/host/jail.h"

#define DELEGATED "/sys/fs/cgroup/system.slice/space-vms.service"
#define GROUP_PATH(machine, file) FORMAT("vm-%s%s", (machine), (file))

#define KILL_TIMEOUT (60 * SEC)
#define THREADS_BESIDE_VCPUS 96

/* Beside the guest's memory: the VMM, the page cache of its disk and, for QEMU, translated code. */
#define FIRECRACKER_OVERHEAD_MIB 128
#define QEMU_OVERHEAD_MIB 320
#define PAGE_TABLE_SHARE 128

int cgroup_setup(Host *host) {
        host->cgroups = open(DELEGATED, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (host->cgroups < 0)
                return negative_errno();

        int r = file_write(host->cgroups, "cgroup.subtree_control", "+cpu +memory +pids");
        host->has_controllers = r >= 0;
        if (r != -ENOENT)
                return r;

        log_warning(
                "This host offers no cgroup v2 controllers. Guests keep their own limits; VMMs have none.");
        return 0;
}

int cgroup_set_cpu(const Host *host, const char *machine, int64_t vcpu) {
        if (!host->has_controllers)
                return 0;

        return file_write(host->cgroups, GROUP_PATH(machine, "/cpu.max"),
                          FORMAT("%" PRId64 " %d", vcpu * CPU_PERIOD_USEC, CPU_PERIOD_USEC));
}

int cgroup_create(const Host *host, const LaunchSpec *spec) {
        auto_fd int group = directory_ensure(host->cgroups, GROUP_PATH(spec->machine.text, ""), 0755);
        if (group < 0 || !host->has_controllers)
                return TAKE_FD(group);

        int64_t memory_mib = spec->memory_mib + spec->memory_mib / PAGE_TABLE_SHARE +
                             (spec->firecracker ? FIRECRACKER_OVERHEAD_MIB : QEMU_OVERHEAD_MIB);

        int r = cgroup_set_cpu(host, spec->machine.text, spec->vcpu);
        if (r >= 0)
                r = file_write(group, "memory.max", FORMAT("%" PRId64 "M", memory_mib));
        if (r >= 0)
                r = file_write(group, "pids.max", FORMAT("%" PRId64, spec->vcpu + THREADS_BESIDE_VCPUS));
        return r < 0 ? r : TAKE_FD(group);
}

static int read_vmm_pid(const Host *host, const char *machine) {
        int64_t pid;
        int r = file_read_number(host->cgroups, GROUP_PATH(machine, "/cgroup.procs"), "", &pid);
        return r == -ENOENT || r == -EINVAL || r == -ENODEV ? -ESRCH : r < 0 ? r : (int) pid;
}

int cgroup_open_vmm(const Host *host, const char *machine, pid_t *ret_pid) {
        pid_t pid = read_vmm_pid(host, machine);
        if (pid < 0)
                return pid;

        auto_fd int pidfd = pidfd_open(pid, 0);
        if (pidfd < 0)
                return errno == EINVAL || errno == ENOENT ? -ESRCH : negative_errno();

        /* The number could have passed to another process before it was opened. */
        if (read_vmm_pid(host, machine) != pid)
                return -ESRCH;

        if (ret_pid)
                *ret_pid = pid;
        return TAKE_FD(pidfd);
}

static int await_empty(int events) {
        for (usec_t deadline = after(KILL_TIMEOUT);;) {
                char text[128] = {};
                if (pread(events, text, sizeof(text) - 1, 0) < 0)
                        return negative_errno();
                if (strstr(text, "populated 0"))
                        return 0;

                int r = task_wait_fd(events, EPOLLPRI, deadline);
                if (r < 0)
                        return r;
        }
}

int cgroup_destroy(const Host *host, const char *machine) {
        auto_fd int events =
                openat(host->cgroups, GROUP_PATH(machine, "/cgroup.events"), O_RDONLY | O_CLOEXEC);
        if (events < 0)
                return errno == ENOENT ? 0 : negative_errno();

        auto_fd int vmm = cgroup_open_vmm(host, machine, NULL);
        int r = file_write(host->cgroups, GROUP_PATH(machine, "/cgroup.kill"), "1");
        if (r < 0)
                return r;

        /* The pidfd first, since the kernel delays a cgroup's events to limit their rate. */
        if (vmm >= 0)
                (void) await_exit(vmm, after(KILL_TIMEOUT));
        r = await_empty(events);
        return r < 0 ? r : checked(unlinkat(host->cgroups, GROUP_PATH(machine, ""), AT_REMOVEDIR));
}
