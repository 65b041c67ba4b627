/* entry.c: the entry point of the OCI image.
 *
 * A privileged container gets the machine's devices, its cgroups and a /sys that can be written. systemd
 * would take all that for its own: it would start udev and a login on the machine's console, and change the
 * kernel's settings. So this first narrows the container to what systemd-nspawn gives a local node. */
#include <sched.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <linux/capability.h>

#include "admin/container/container.h"

#define RESTRICTED (MS_NOSUID | MS_NODEV | MS_NOEXEC)
#define SECRETS "/run/secrets" /* The engine's own mounts, such as a service account's token. */

static int mount_new(const char *type, const char *path, unsigned long flags, const char *options) {
        (void) mkdir(path, 0755);
        return checked(mount(type, path, type, flags, options));
}

static int bind_onto_itself(const char *path, unsigned long flags) {
        return mount(path, path, NULL, MS_BIND, NULL) < 0
                       ? negative_errno()
                       : checked(mount(NULL, path, NULL, MS_BIND | MS_REMOUNT | RESTRICTED | flags, NULL));
}

static int mount_kernel_interfaces(void) {
        int r = checked(unshare(CLONE_NEWCGROUP));

        if (r >= 0)
                r = checked(umount2("/sys", MNT_DETACH));
        if (r >= 0)
                r = mount_new("sysfs", "/sys", RESTRICTED | MS_RDONLY, NULL);
        if (r >= 0)
                r = mount_new("cgroup2", "/sys/fs/cgroup", RESTRICTED, NULL);
        return r < 0 ? r : bind_onto_itself("/proc/sys", MS_RDONLY);
}

static int mount_run(void) {
        auto_fd int secrets =
                open_tree(AT_FDCWD, SECRETS, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);

        int r = mount_new("tmpfs", "/run", MS_NOSUID | MS_NODEV, "mode=755");
        if (r >= 0 && secrets >= 0)
                r = mkdir(SECRETS, 0755) < 0
                            ? negative_errno()
                            : checked(move_mount(secrets, "", AT_FDCWD, SECRETS, MOVE_MOUNT_F_EMPTY_PATH));

        /* The engine keeps the log. The journal stays in memory, and takes a tenth of this. */
        (void) rmdir("/var/log/journal");
        if (r >= 0)
                r = mount_new("tmpfs", "/run/log", RESTRICTED, "mode=755,size=512m");
        return r < 0 || mkdir("/run/log/journal", 0755) < 0 ? r ?: negative_errno()
                                                            : checked(mkdir(RUNTIME, 0755));
}

static int mount_devices(void) {
        static const struct {
                const char *path;
                unsigned major, minor;
        } devices[] = {
                { "/dev/null", 1, 3 },    { "/dev/zero", 1, 5 }, { "/dev/full", 1, 7 },
                { "/dev/random", 1, 8 },  { "/dev/tty", 5, 0 },  { "/dev/net/tun", 10, 200 },
                { "/dev/urandom", 1, 9 },
        };
        struct stat kvm;
        bool has_kvm = stat("/dev/kvm", &kvm) >= 0;

        int r = mount_new("tmpfs", "/dev", MS_NOSUID, "mode=755,size=4m");
        if (r >= 0)
                r = mount_new("devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "ptmxmode=666,mode=620,gid=5");
        if (r >= 0 && (symlink("pts/ptmx", "/dev/ptmx") < 0 || mkdir("/dev/net", 0755) < 0 ||
                       (has_kvm && mknod("/dev/kvm", S_IFCHR | 0600, kvm.st_rdev) < 0)))
                r = negative_errno();
        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(devices); i++)
                r = mknod(devices[i].path, S_IFCHR, makedev(devices[i].major, devices[i].minor)) < 0
                            ? negative_errno()
                            : checked(chmod(devices[i].path, 0666));
        return r;
}

/* These act on the whole machine, and some units start whenever they are there. */
static int drop_capabilities(void) {
        static const int capabilities[] = {
                CAP_AUDIT_CONTROL, CAP_AUDIT_READ, CAP_BLOCK_SUSPEND, CAP_MAC_ADMIN,
                CAP_MAC_OVERRIDE,  CAP_SYSLOG,     CAP_SYS_BOOT,      CAP_SYS_MODULE,
                CAP_SYS_PACCT,     CAP_SYS_RAWIO,  CAP_SYS_TIME,      CAP_WAKE_ALARM,
        };

        for (size_t i = 0; i < ELEMENTSOF(capabilities); i++)
                if (prctl(PR_CAPBSET_DROP, capabilities[i]) < 0)
                        return negative_errno();
        return 0;
}

/* Returns a descriptor that holds the lock. Two databases in one directory would destroy it. */
static int lock_state(Fault *fault) {
        if (!is_mount_point(STATE))
                return fail(fault, FAULT_PRECONDITION, "mount a volume at " STATE ", for the node's state");

        auto_fd int fd = open(STATE, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
                return errno == EWOULDBLOCK
                               ? fail(fault, FAULT_CONFLICT, "another container uses the volume at " STATE)
                               : fault_explain(fault, negative_errno(), "lock " STATE);

        /* A new volume may be open to all, or to root alone. */
        return fchmod(fd, 0755) < 0 ? negative_errno() : TAKE_FD(fd);
}

static int store_settings(const char *text, Fault *fault) {
        auto_settings_file SettingsFile file = {};

        if (settings_parse(text, strlen(text), NULL, &file, fault) < 0)
                return fail(fault, FAULT_INVALID, "in SPACE_SETTINGS: %s", fault->message);

        auto_json json_t *foreign = settings_with(file.settings, SETTING_APPLIANCE);
        if (json_object_size(foreign) > 0)
                return node_require_appliance(
                        FORMAT("in SPACE_SETTINGS: %s", json_object_iter_key(json_object_iter(foreign))),
                        fault);

        (void) mkdir(NODE, 0700);
        int r = file_replace_json(SETTINGS_FILE, file.settings);
        return r < 0 ? r : file_replace(SETTINGS_GIVEN_FLAG, "", 0644, 0);
}

static int prepare_state(Fault *fault) {
        const char *settings = getenv("SPACE_SETTINGS"), *description = getenv("SPACE_POD");
        auto_json json_t *pod = description ? json_loads(description, 0, NULL) : NULL;

        if (description && !field_text(pod, "name"))
                return fail(fault, FAULT_INVALID, "SPACE_POD is not the chart's description of a pod");

        int r = file_replace(OCI_FLAG, "", 0644, 0);
        if (r >= 0 && settings)
                r = store_settings(settings, fault);
        if (r >= 0)
                r = container_mount_pool(field_text(pod, "name"), fault);
        return r < 0 || !pod ? r : pod_enrol(pod, fault);
}

/* systemd closes its output and all other descriptors, so a child keeps both the output and the lock. */
static int forward_journal(int lock) {
        pid_t child = fork();
        if (child != 0)
                return checked(child);

        (void) fcntl(lock, F_SETFD, 0);
        execlp("journalctl", "journalctl", "--follow", "--merge", "--quiet", "--lines=all", "--no-hostname",
               NULL);
        _exit(EXIT_FAILURE);
}

int container_enter(Fault *fault) {
        if (getpid() != 1)
                return fail(fault, FAULT_PRECONDITION,
                            "this must be the container's first process; leave out --init and --pid=host");

        int r = mount_kernel_interfaces();
        if (r == -EPERM || r == -EACCES)
                return fail(fault, FAULT_PRECONDITION,
                            "the container must be privileged, and its engine root's");
        if (r >= 0)
                r = mount_run();
        if (r < 0)
                return fault_explain(fault, r, "mount /sys and /run");

        auto_fd int lock = lock_state(fault);
        r = lock < 0 ? lock : prepare_state(fault);
        if (r >= 0)
                r = fault_explain(fault, mount_devices(), "mount /dev");

        /* Services have mount namespaces of their own, which must see what is mounted after they start. */
        if (r >= 0)
                r = checked(mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL));
        if (r >= 0)
                r = drop_capabilities();
        if (r >= 0)
                r = forward_journal(lock);
        if (r < 0)
                return r;

        if (setenv("container", "oci", true) >= 0)
                execl("/usr/lib/systemd/systemd", "/sbin/init", "systemd.getty_auto=no", NULL);
        return fault_explain(fault, negative_errno(), "start systemd");
}
