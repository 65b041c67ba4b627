/* confine.c: builds a jail's root from bind mounts, and takes root's privileges from the process in it. */
#include "hostd/isolation/confine.h"

#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/base/file.h"

/* setuid() empties the other capability sets, but not the inheritable one, which systemd fills. */
static int clear_inheritable_capabilities(void) {
        struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
        struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

        if (syscall(SYS_capget, &header, sets) < 0)
                return negative_errno();
        for (size_t i = 0; i < ELEMENTSOF(sets); i++)
                sets[i].inheritable = 0;
        return checked(syscall(SYS_capset, &header, sets));
}

int confine_shed_daemon(void) {
        sigset_t none;

        sigemptyset(&none);
        umask(022);
        if (sigprocmask(SIG_SETMASK, &none, NULL) < 0 || setsid() < 0 || setgroups(0, NULL) < 0 ||
            sethostname("jail", 4) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
            setrlimit(RLIMIT_CORE, &(struct rlimit) {}) < 0)
                return negative_errno();

        /* When the host runs out of memory, the kernel should kill a sandbox before a daemon or the
         * database. */
        (void) file_write(AT_FDCWD, "/proc/self/oom_score_adj", "500");
        return clear_inheritable_capabilities();
}

int confine_expose(const char *source, const char *name, mode_t type, uint64_t attributes) {
        struct mount_attr restrictions = { .attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | attributes };

        auto_fd int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
        if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &restrictions, sizeof(restrictions)) < 0 ||
            (type == S_IFDIR ? mkdir(name + 1, 0755) : mknod(name + 1, S_IFREG, 0)) < 0)
                return negative_errno();

        return checked(move_mount(tree, "", AT_FDCWD, name + 1, MOVE_MOUNT_F_EMPTY_PATH));
}

int confine_enter_root(void) {
        int r = confine_expose("/usr", "/usr", S_IFDIR, MOUNT_ATTR_RDONLY);
        if (r < 0)
                return r;

        if (symlink("usr/lib", "lib") < 0 || symlink("usr/lib64", "lib64") < 0 ||
            syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
                return negative_errno();
        return checked(chdir("/"));
}

int confine_drop_privileges(uid_t uid, rlim_t open_files) {
        if (setrlimit(RLIMIT_NOFILE, &(struct rlimit) { open_files, open_files }) < 0)
                return negative_errno();

        for (unsigned long capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
                if (prctl(PR_CAPBSET_DROP, capability) < 0)
                        return negative_errno();

        return setgid(uid) < 0 ? negative_errno() : checked(setuid(uid));
}
