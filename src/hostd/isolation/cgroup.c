/* cgroup.c: creates, limits, freezes and removes cgroups. A cgroup is also how a restarted daemon finds a
 * VMM. */
#include "hostd/isolation/cgroup.h"

#include <inttypes.h>
#include <sys/pidfd.h>

#include "hostd/child.h"
#include "hostd/isolation/disks.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/host/jail.h"

#define GUARDS_GROUP "write-guards"
#define GROUP_PATH(group, file) FORMAT("%s/%s", (group), (file))
#define FREEZER(machine) GROUP_PATH(VMM_GROUP(machine), "cgroup.freeze")

#define KILL_TIMEOUT (60 * SEC)
#define THREADS_BESIDE_VCPUS 96

/* A VM's share of busy CPUs and disks grows with its vCPUs. One vCPU weighs as much as a gateway, which has
 * the kernel's default. */
#define WEIGHT_OF(vcpu) FORMAT("%" PRId64, 100 * (vcpu))

/* What a cgroup needs beyond the guest's memory: the VMM itself, the page cache of its disk and, for QEMU,
 * translated code. */
#define FIRECRACKER_OVERHEAD_MIB 128
#define QEMU_OVERHEAD_MIB 320
#define PAGE_TABLE_SHARE 128

#define GATEWAY_MEMORY_MAX "512M" /* This includes the buffers of its sockets. */

int cgroup_setup(Host *host) {
        host->cgroups = open(VM_CGROUPS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (host->cgroups < 0)
                return negative_errno();

        auto_fd int guards = directory_ensure(host->cgroups, GUARDS_GROUP, 0755);
        if (guards < 0)
                return guards;

        int r = file_write(host->cgroups, "cgroup.subtree_control", "+cpu +memory +pids");
        host->has_controllers = r >= 0;

        /* Some hosts offer those three without this one. */
        host->has_io_controller = r >= 0 && file_write(host->cgroups, "cgroup.subtree_control", "+io") >= 0;
        if (r >= 0 && !host->has_io_controller)
                log_warning("This host offers no io controller, so VMMs do not share the disks by weight.");

        /* A guard runs only while its VMM waits for it, so the guards must not queue behind busy VMs. */
        if (r >= 0)
                return file_write(guards, "cpu.weight", "10000");
        if (r != -ENOENT)
                return r;

        log_warning(
                "This host offers no cgroup v2 controllers. Guests keep their own limits; VMMs have none.");
        return 0;
}

int cgroup_set_cpu(const Host *host, const char *machine, int64_t vcpu, bool is_background) {
        if (!host->has_controllers)
                return 0;

        int r = file_write(host->cgroups, GROUP_PATH(VMM_GROUP(machine), "cpu.weight"),
                           is_background ? "1" : WEIGHT_OF(vcpu));
        return r < 0 ? r
                     : file_write(host->cgroups, GROUP_PATH(VMM_GROUP(machine), "cpu.max"),
                                  FORMAT("%" PRId64 " %d", vcpu * CPU_PERIOD_USEC, CPU_PERIOD_USEC));
}

/* A kernel may be built without weights or without limits, and a disk may have been pulled just now. */
static int write_io_setting(const Host *host, const char *machine, const char *file, const char *text) {
        int r = file_write(host->cgroups, GROUP_PATH(VMM_GROUP(machine), file), text);

        return r == -ENOENT || r == -ENODEV ? 0 : r;
}

int cgroup_limit_writes(const Host *host, const char *machine, WriteLimits limits) {
        if (!host->has_io_controller)
                return 0;

        auto_json json_t *disks = disks_of_pool();
        const char *bytes = limits.mibps > 0 ? FORMAT("%" PRId64, limits.mibps * (int64_t) MIB) : "max";
        const char *requests = limits.iops > 0 ? FORMAT("%" PRId64, limits.iops) : "max";
        int r = disks ? 0 : -EIO;

        /* Reads are left to the weights, because those of a woken guest's memory would count too. */
        for_each_text(disk, disks)
                if (r >= 0)
                        r = write_io_setting(host, machine, "io.max",
                                             FORMAT("%s wbps=%s wiops=%s", disk, bytes, requests));
        return r;
}

int cgroup_create(const Host *host, const LaunchSpec *spec) {
        auto_fd int group = directory_ensure(host->cgroups, VMM_GROUP(spec->machine.text), 0755);
        if (group < 0 || !host->has_controllers)
                return TAKE_FD(group);

        int64_t memory_mib = spec->memory_mib + spec->memory_mib / PAGE_TABLE_SHARE +
                             (spec->firecracker ? FIRECRACKER_OVERHEAD_MIB : QEMU_OVERHEAD_MIB);

        int r = cgroup_set_cpu(host, spec->machine.text, spec->vcpu, spec->is_background);
        if (r >= 0)
                r = file_write(group, "memory.max", FORMAT("%" PRId64 "M", memory_mib));
        if (r >= 0)
                r = file_write(group, "pids.max", FORMAT("%" PRId64, spec->vcpu + THREADS_BESIDE_VCPUS));
        if (r >= 0 && host->has_io_controller)
                r = write_io_setting(host, spec->machine.text, "io.weight", WEIGHT_OF(spec->vcpu));
        if (r >= 0)
                r = cgroup_limit_writes(host, spec->machine.text, spec->write_limits);
        return r < 0 ? r : TAKE_FD(group);
}

int cgroup_create_for_gateway(const Host *host, const char *machine) {
        auto_fd int group = directory_ensure(host->cgroups, GATEWAY_GROUP(machine), 0755);
        if (group < 0 || !host->has_controllers)
                return TAKE_FD(group);

        int r = file_write(group, "memory.max", GATEWAY_MEMORY_MAX);
        if (r >= 0)
                r = file_write(group, "pids.max", "1");
        return r < 0 ? r : TAKE_FD(group);
}

int cgroup_open_guards(const Host *host) {
        return checked(openat(host->cgroups, GUARDS_GROUP, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

int cgroup_open_freezer(const Host *host, const char *machine) {
        return checked(openat(host->cgroups, FREEZER(machine), O_WRONLY | O_CLOEXEC));
}

int cgroup_freeze(const Host *host, const char *machine, bool is_frozen) {
        return file_write(host->cgroups, FREEZER(machine), is_frozen ? "1" : "0");
}

bool cgroup_is_frozen(const Host *host, const char *machine) {
        int64_t value;

        return file_read_number(host->cgroups, FREEZER(machine), "", &value) >= 0 && value == 1;
}

json_t *cgroup_list_machines(const Host *host) {
        auto_dir DIR *groups = opendir(FORMAT("/proc/self/fd/%d", host->cgroups));
        json_t *machines = groups ? json_array() : NULL;

        for (const struct dirent *entry; machines && (entry = readdir(groups));)
                if (startswith(entry->d_name, VMM_GROUP_PREFIX))
                        json_array_append_new(machines,
                                              json_string(startswith(entry->d_name, VMM_GROUP_PREFIX)));
        return machines;
}

static int read_pid(const Host *host, const char *group) {
        int64_t pid;
        int r = file_read_number(host->cgroups, GROUP_PATH(group, "cgroup.procs"), "", &pid);
        return r == -ENOENT || r == -EINVAL || r == -ENODEV ? -ESRCH : r < 0 ? r : (int) pid;
}

int cgroup_open_process(const Host *host, const char *group, pid_t *ret_pid) {
        pid_t pid = read_pid(host, group);
        if (pid < 0)
                return pid;

        auto_fd int pidfd = pidfd_open(pid, 0);
        if (pidfd < 0)
                return errno == EINVAL || errno == ENOENT ? -ESRCH : negative_errno();

        /* The PID could have passed to another process before the pidfd was opened. */
        if (read_pid(host, group) != pid)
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

int cgroup_kill(const Host *host, const char *group) {
        auto_fd int process = cgroup_open_process(host, group, NULL);
        if (process < 0)
                return process == -ESRCH ? 0 : process;

        int r = file_write(host->cgroups, GROUP_PATH(group, "cgroup.kill"), "1");
        return r < 0 ? r : task_wait_exit(process, after(KILL_TIMEOUT));
}

int cgroup_destroy(const Host *host, const char *group) {
        auto_fd int events = openat(host->cgroups, GROUP_PATH(group, "cgroup.events"), O_RDONLY | O_CLOEXEC);
        if (events < 0)
                return errno == ENOENT ? 0 : negative_errno();

        auto_fd int process = cgroup_open_process(host, group, NULL);
        int r = file_write(host->cgroups, GROUP_PATH(group, "cgroup.kill"), "1");
        if (r < 0)
                return r;

        /* The pidfd reports the exit sooner than cgroup.events, whose rate the kernel limits. */
        if (process >= 0)
                (void) await_exit(process, after(KILL_TIMEOUT));
        r = await_empty(events);
        return r < 0 ? r : checked(unlinkat(host->cgroups, group, AT_REMOVEDIR));
}
