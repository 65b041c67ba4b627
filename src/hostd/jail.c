/* jail.c: see jail.h.
 *
 * The VMM's root is a tmpfs with its few files mounted on it one by one. So it can fill no disk but its own,
 * can swap no file for a link, and shares the page cache of a snapshot's memory with every other clone. */
#include "hostd/jail.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

#include "hostd/command.h"
#include "hostd/network.h"
#include "hostd/pool.h"
#include "lib/base/file.h"
#include "lib/host/jail.h"

/* Firecracker's jailer copies the program into the root. */
#define ROOT_SIZE "32m"
#define SCRATCH POOL "/jail"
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

/* Mounts a file or a directory under the working directory, at a name that starts with a slash. */
static int expose(const char *source, const char *name, mode_t type, uint64_t attributes) {
        struct mount_attr restrictions = { .attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | attributes };

        auto_fd int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
        if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &restrictions, sizeof(restrictions)) < 0 ||
            (type == S_IFDIR ? mkdir(name + 1, 0755) : mknod(name + 1, S_IFREG, 0)) < 0)
                return negative_errno();

        return checked(move_mount(tree, "", AT_FDCWD, name + 1, MOVE_MOUNT_F_EMPTY_PATH));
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

                int r = expose(FORMAT("%s%s", files[i].directory, files[i].name), files[i].name, S_IFREG,
                               MOUNT_ATTR_NOEXEC | (files[i].directory == machine ? 0 : MOUNT_ATTR_RDONLY));
                if (r < 0)
                        return r;
        }
        return 0;
}

/* Mounts the root where the jailer expects it, and enters it. Only this namespace sees any of that. */
static int mount_root(const LaunchSpec *spec, int root) {
        const char *const levels[] = { "firecracker", spec->machine.text, "root" };

        if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
            mount("tmpfs", SCRATCH, "tmpfs", 0, "size=64k,mode=700") < 0 || chdir(SCRATCH) < 0)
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

/* What the jailer does for Firecracker. QEMU is linked dynamically, so it also gets /usr, read-only. */
static int confine_qemu(uid_t uid, int tap) {
        auto_fd int control = listen_for_control();
        int r = control < 0 ? control : expose("/usr", "/usr", S_IFDIR, MOUNT_ATTR_RDONLY);
        if (r < 0)
                return r;

        /* Out of the way first: either may sit on the other's number. */
        int high_tap = fcntl(tap, F_DUPFD_CLOEXEC, LOWEST_KEPT_FD);
        int high_control = fcntl(TAKE_FD(control), F_DUPFD_CLOEXEC, LOWEST_KEPT_FD);
        if (high_tap < 0 || high_control < 0 || dup2(high_tap, QEMU_TAP_FD) < 0 ||
            dup2(high_control, QEMU_CONTROL_FD) < 0)
                return negative_errno();

        if (symlink("usr/lib", "lib") < 0 || symlink("usr/lib64", "lib64") < 0 ||
            syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0 ||
            setrlimit(RLIMIT_NOFILE, &(struct rlimit) { OPEN_FILES_MAX, OPEN_FILES_MAX }) < 0)
                return negative_errno();

        for (unsigned long capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
                if (prctl(PR_CAPBSET_DROP, capability) < 0)
                        return negative_errno();

        return setgid(uid) < 0 ? negative_errno() : checked(setuid(uid));
}

/* setuid() empties the other sets, but not this one, which systemd fills. */
static int clear_inheritable_capabilities(void) {
        struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
        struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

        if (syscall(SYS_capget, &header, sets) < 0)
                return negative_errno();
        for (size_t i = 0; i < ELEMENTSOF(sets); i++)
                sets[i].inheritable = 0;
        return checked(syscall(SYS_capset, &header, sets));
}

/* Sheds what the daemon had, and bounds what a VMM can leave on the host. */
static int reset_process(const LaunchSpec *spec, int console) {
        rlim_t largest_file = (rlim_t) MAX(spec->disk_mib, 2 * spec->memory_mib) * MIB;
        sigset_t none;

        sigemptyset(&none);
        umask(022);
        auto_fd int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
        if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(console, STDOUT_FILENO) < 0 ||
            dup2(console, STDERR_FILENO) < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 || setsid() < 0 ||
            setgroups(0, NULL) < 0 || sethostname("jail", 4) < 0 ||
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || setrlimit(RLIMIT_CORE, &(struct rlimit) {}) < 0 ||
            setrlimit(RLIMIT_FSIZE, &(struct rlimit) { largest_file, largest_file }) < 0)
                return negative_errno();

        /* When the host runs out of memory, a VM goes before a daemon or the database does. */
        (void) file_write(AT_FDCWD, "/proc/self/oom_score_adj", "500");
        return clear_inheritable_capabilities();
}

static int check(int report, const char *step, int result) {
        if (result >= 0)
                return result;

        JailFailure failure = { .error = result };
        text_set(failure.step, "%s", step);
        _exit(write(report, &failure, sizeof(failure)) < 0 ? 2 : 1);
}

_Noreturn void jail_run(LaunchSpec *spec, int root, int console, int report) {
        report = check(report, "keep its report open",
                       checked(fcntl(report, F_DUPFD_CLOEXEC, LOWEST_KEPT_FD)));
        check(report, "close descriptors", checked(close_range(3, UINT_MAX, CLOSE_RANGE_CLOEXEC)));

        /* A missing file is for the VMM to find: that is a snapshot that cannot be restored, not a host that
         * cannot launch. */
        if (spec->snapshot) {
                spec->has_vmstate = access(POOL_PATH("snapshots", spec->snapshot, JAIL_VMSTATE), F_OK) >= 0;
                spec->has_memory_file =
                        access(POOL_PATH("snapshots", spec->snapshot, JAIL_MEMORY), F_OK) >= 0;
        }

        check(report, "prepare its disk", pool_prepare_machine(spec));
        check(report, "reset its process", reset_process(spec, console));
        int tap = check(report, "make its network", network_enter_new(spec->uid, spec->firecracker));
        check(report, "mount its jail", mount_root(spec, root));
        if (!spec->firecracker && !spec->emulated)
                check(report, "give it KVM", provide_kvm(spec->uid));
        if (!spec->firecracker)
                check(report, "enter its jail", confine_qemu(spec->uid, tap));

        check(report, "execute the VMM", spec->firecracker ? exec_jailer(spec, SCRATCH) : exec_qemu(spec));
        _exit(EXIT_FAILURE);
}
