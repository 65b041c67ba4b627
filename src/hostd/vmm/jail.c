/* jail.c: turns a child of the daemon into a jailed VMM. jail_run(), at the end, lists the steps.
 *
 * A guest that breaks out of its VM gets the rights of its VMM, so the VMM has next to none. It has a UID and
 * namespaces of its own, and no capabilities. Its root is a small tmpfs on which its few files are mounted
 * one by one. So it can grow no file but its own, cannot swap a file for a symbolic link, and still shares
 * the page cache of a snapshot's memory with every other clone.
 *
 * Firecracker's jailer takes the last steps for Firecracker, and confine_qemu() takes them for QEMU. */
#include "hostd/vmm/jail.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

#include "hostd/isolation/confine.h"
#include "hostd/network/network.h"
#include "hostd/pool/pool.h"
#include "hostd/vmm/guard.h"
#include "hostd/vmm/memory.h"
#include "lib/base/file.h"
#include "lib/host/jail.h"

/* The root must have room for Firecracker, which its jailer copies there. */
#define ROOT_SIZE "32m"
#define LOWEST_KEPT_FD 10
#define OPEN_FILES_MAX 2048
#define MISC_MAJOR 10
#define KVM_MINOR 232

int jail_make_root(uid_t uid) {
        auto_fd int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
        if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "size", ROOT_SIZE, 0) < 0 ||
            fsconfig(context, FSCONFIG_SET_STRING, "nr_inodes", "256", 0) < 0 ||
            fsconfig(context, FSCONFIG_SET_STRING, "mode", "0750", 0) < 0 ||
            fsconfig(context, FSCONFIG_SET_STRING, "gid", FORMAT("%u", uid), 0) < 0 ||
            fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
                return negative_errno();

        return checked(fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID));
}

/* A base can be removed at any moment. The guard then ends the VMM, and the worker tries without it. */
static int expose_base(const LaunchSpec *spec) {
        int r = confine_expose(POOL_PATH("snapshots", spec->base.text, JAIL_MEMORY), JAIL_BASE_MEMORY,
                               S_IFREG, MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY);
        return r == -ENOENT ? 0 : r;
}

static int expose_files(const LaunchSpec *spec) {
        const char *machine = POOL_PATH("machines", spec->machine.text, "");
        const char *kit = POOL_PATH("kits", spec->kit, "");
        const char *snapshot = POOL_PATH("snapshots", spec->snapshot ? spec->snapshot : "", "");
        const struct {
                const char *directory, *name;
                bool wanted;
        } files[] = {
                { machine, JAIL_DISK, true },
                { machine, JAIL_SAVED_MEMORY, true },
                { machine, JAIL_SAVED_VMSTATE, true },
                { kit, JAIL_MODULES, true },
                { kit, JAIL_KERNEL, !spec->snapshot },
                { kit, JAIL_INITRAMFS, !spec->snapshot },
                { snapshot, JAIL_VMSTATE, spec->snapshot && spec->has_vmstate },
                { snapshot, JAIL_MEMORY, spec->has_memory_file },
        };

        for (size_t i = 0; i < ELEMENTSOF(files); i++) {
                if (!files[i].wanted)
                        continue;

                int r = confine_expose(
                        FORMAT("%s%s", files[i].directory, files[i].name), files[i].name, S_IFREG,
                        MOUNT_ATTR_NOEXEC | (files[i].directory == machine ? 0 : MOUNT_ATTR_RDONLY));
                if (r < 0)
                        return r;
        }

        int r = spec->shares_base ? expose_base(spec) : 0;
        for (size_t i = 0; r >= 0 && i < spec->slots.count; i++)
                r = confine_expose(DRIVE_PATH(spec->machine.text, &spec->slots, i + 1),
                                   FORMAT(JAIL_VOLUME, i), S_IFREG, MOUNT_ATTR_NOEXEC);
        return r;
}

/* Mounts the root where the jailer expects it, and enters it. Only this namespace sees any of that. */
static int mount_root(const LaunchSpec *spec, int root) {
        const char *const levels[] = { "firecracker", spec->machine.text, "root" };

        if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
            mount("tmpfs", JAIL_SCRATCH, "tmpfs", 0, "size=64k,mode=700") < 0 || chdir(JAIL_SCRATCH) < 0)
                return negative_errno();

        for (size_t i = 0; i < ELEMENTSOF(levels); i++)
                if (mkdir(levels[i], 0700) < 0 || chdir(levels[i]) < 0)
                        return negative_errno();

        if (move_mount(root, "", AT_FDCWD, ".", MOVE_MOUNT_F_EMPTY_PATH) < 0 || fchdir(root) < 0)
                return negative_errno();
        return expose_files(spec);
}

static int listen_for_control(void) {
        static const struct sockaddr_un address = { .sun_family = AF_UNIX, .sun_path = JAIL_CONTROL_SOCKET };

        auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || bind(fd, (const struct sockaddr *) &address, sizeof(address)) < 0 || listen(fd, 4) < 0)
                return negative_errno();
        return TAKE_FD(fd);
}

static int provide_kvm(uid_t uid) {
        if (mkdir("dev", 0755) < 0 || mknod("dev/kvm", S_IFCHR | 0600, makedev(MISC_MAJOR, KVM_MINOR)) < 0)
                return negative_errno();
        return checked(chown("dev/kvm", uid, uid));
}

/* Does for QEMU what the jailer does for Firecracker. */
static int confine_qemu(uid_t uid, int tap) {
        auto_fd int control = listen_for_control();
        if (control < 0)
                return control;

        /* Both are first copied to higher numbers, since one may have the number that the other must get. */
        int high_tap = fcntl(tap, F_DUPFD_CLOEXEC, LOWEST_KEPT_FD);
        int high_control = fcntl(TAKE_FD(control), F_DUPFD_CLOEXEC, LOWEST_KEPT_FD);
        if (high_tap < 0 || high_control < 0 || dup2(high_tap, QEMU_TAP_FD) < 0 ||
            dup2(high_control, QEMU_CONTROL_FD) < 0)
                return negative_errno();

        int r = confine_enter_root();
        return r < 0 ? r : confine_drop_privileges(uid, OPEN_FILES_MAX);
}

/* Sets only the soft limit, since a drive may grow later and not every host lets the daemon raise a hard
 * limit. A seccomp filter keeps the VMM from raising the soft one itself. */
static int limit_file_size(rlim_t size) {
        struct sock_filter filter[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setrlimit, 0, 2),
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
                BPF_STMT(BPF_JMP | BPF_JA, 2),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prlimit64, 0, 3),
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, RLIMIT_FSIZE, 0, 1),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };

        if (setrlimit(RLIMIT_FSIZE, &(struct rlimit) { size, RLIM_INFINITY }) < 0)
                return negative_errno();
        return checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                             &(struct sock_fprog) { ELEMENTSOF(filter), filter }));
}

int jail_raise_file_size(pid_t vmm, int64_t size_mib) {
        struct rlimit limit;
        int64_t uid;

        int r = file_read_number(AT_FDCWD, FORMAT("/proc/%d/status", vmm), "Uid:", &uid);
        if (r < 0 || setgid((gid_t) uid) < 0 || setuid((uid_t) uid) < 0 ||
            prlimit(vmm, RLIMIT_FSIZE, NULL, &limit) < 0)
                return r < 0 ? r : negative_errno();

        limit.rlim_cur = MAX(limit.rlim_cur, (rlim_t) size_mib * MIB);
        return checked(prlimit(vmm, RLIMIT_FSIZE, &limit, NULL));
}

/* Sheds what the daemon had, and bounds what a VMM can leave on the host. */
static int reset_process(const LaunchSpec *spec, int console) {
        rlim_t largest_file = (rlim_t) MAX(spec->disk_mib, 2 * spec->memory_mib) * MIB;

        for (size_t i = 0; i < spec->slots.count; i++)
                largest_file = MAX(largest_file, (rlim_t) spec->slots.all[i].size_mib * MIB);

        auto_fd int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
        if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(console, STDOUT_FILENO) < 0 ||
            dup2(console, STDERR_FILENO) < 0 || limit_file_size(largest_file) < 0)
                return negative_errno();
        return confine_shed_daemon();
}

/* Passes on a result that is not an error. Otherwise it reports the step to the daemon, and exits. */
static int check(int report, const char *step, int result) {
        if (result >= 0)
                return result;

        JailFailure failure = { .error = result };
        text_set(failure.step, "%s", step);
        _exit(write(report, &failure, sizeof(failure)) < 0 ? 2 : 1);
}

_Noreturn void jail_run(LaunchSpec *spec, int root, int console, int report, int guard) {
        report = check(report, "keep its report open",
                       checked(fcntl(report, F_DUPFD_CLOEXEC, LOWEST_KEPT_FD)));
        check(report, "close descriptors", checked(close_range(3, UINT_MAX, CLOSE_RANGE_CLOEXEC)));

        /* A missing file is left for the VMM to find. The worker must see a snapshot that cannot be restored,
         * and not a host that cannot launch. */
        if (spec->snapshot) {
                spec->has_vmstate = access(POOL_PATH("snapshots", spec->snapshot, JAIL_VMSTATE), F_OK) >= 0;
                spec->has_memory_file =
                        access(POOL_PATH("snapshots", spec->snapshot, JAIL_MEMORY), F_OK) >= 0;
        }
        if (spec->firecracker && spec->has_memory_file)
                memory_prepare(spec);

        check(report, "prepare its disk", pool_prepare_machine(spec));
        check(report, "reset its process", reset_process(spec, console));
        int tap = check(report, "make its network", network_enter_new(spec->uid, spec->firecracker));
        check(report, "mount its jail", mount_root(spec, root));
        check(report, "get its write guard", guard_submit(spec, guard));
        if (!spec->firecracker && !spec->emulated)
                check(report, "give it KVM", provide_kvm(spec->uid));
        if (!spec->firecracker)
                check(report, "enter its jail", confine_qemu(spec->uid, tap));

        check(report, "execute the VMM",
              spec->firecracker ? exec_jailer(spec, JAIL_SCRATCH) : exec_qemu(spec));
        _exit(EXIT_FAILURE);
}
