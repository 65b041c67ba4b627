/* gateway.c: starts a sandbox's gateway in a jail. It runs in the node's network, under a UID and a cgroup of
 * its own, and its root holds only /usr, the trusted CAs and the socket of space-egress. */
#include "hostd/network/network.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/landlock.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "hostd/child.h"
#include "hostd/isolation/cgroup.h"
#include "hostd/isolation/confine.h"
#include "hostd/isolation/uid.h"
#include "hostd/pool/pool.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/egress/gateway.h"

#define OPEN_FILES_MAX 65536

static int make_root(void) {
        static const char *const parents[] = { "etc", "etc/ssl", "run", "run/space" };
        static const char *const shown[] = { SYSTEM_CA_DIRECTORY, GATEWAY_CONTROL_DIRECTORY };

        if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
            mount("tmpfs", JAIL_SCRATCH, "tmpfs", MS_NOSUID | MS_NODEV, "size=64k,mode=755") < 0 ||
            chdir(JAIL_SCRATCH) < 0)
                return negative_errno();

        int r = 0;
        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(parents); i++)
                r = checked(mkdir(parents[i], 0755));
        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(shown); i++)
                r = confine_expose(shown[i], shown[i], S_IFDIR, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC);
        return r < 0 ? r : confine_enter_root();
}

static int pass_descriptors(const GuestSockets *sockets, int vmm_pidfd) {
        int fds[] = { sockets->tcp, sockets->udp, sockets->raw, vmm_pidfd };

        /* All are first copied to higher numbers, since one may have the number that another must get. */
        for (size_t i = 0; i < ELEMENTSOF(fds); i++)
                fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, GATEWAY_FD_END);
        for (size_t i = 0; i < ELEMENTSOF(fds); i++)
                if (fds[i] < 0 || dup2(fds[i], GATEWAY_FD_TCP + (int) i) < 0)
                        return negative_errno();
        return checked(close_range(GATEWAY_FD_END, UINT_MAX, 0));
}

/* An abstract socket belongs to a network namespace and has no permissions, so neither the gateway's root nor
 * its UID keeps it from those of the node. Landlock does, from Linux 6.12 on. The appliance has that, and a
 * container on an older host must go without. */
static int bar_abstract_sockets(void) {
        struct landlock_ruleset_attr rules = { .scoped = LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET };

        auto_fd int ruleset = checked(syscall(SYS_landlock_create_ruleset, &rules, sizeof(rules), 0));
        if (ruleset == -ENOSYS || ruleset == -EOPNOTSUPP || ruleset == -E2BIG)
                return 0;
        return ruleset < 0 ? ruleset : checked(syscall(SYS_landlock_restrict_self, ruleset, 0));
}

static int become_gateway(const Host *host, const char *machine, const GuestSockets *sockets, int vmm_pidfd) {
        /* Each chunk in malloc's thread cache would pin a page of an idle gateway. */
        char *environment[] = { "GLIBC_TUNABLES=glibc.malloc.tcache_count=1", NULL };
        struct rlimit files;

        int r = checked(getrlimit(RLIMIT_NOFILE, &files));
        if (r >= 0)
                r = checked(setns(host->node_network, CLONE_NEWNET));
        if (r >= 0)
                r = confine_shed_daemon();
        if (r >= 0)
                r = pass_descriptors(sockets, vmm_pidfd);
        if (r >= 0)
                r = make_root();
        if (r >= 0)
                r = bar_abstract_sockets();
        if (r >= 0)
                r = confine_drop_privileges(uid_of_gateway(host, machine),
                                            MIN(files.rlim_max, OPEN_FILES_MAX));
        if (r < 0)
                return r;

        /* The gateway ignores the argument. It is there for whoever lists the processes. */
        return checked(execle(GATEWAY_PROGRAM, "space-gateway", machine, NULL, environment));
}

int gateway_start(const Host *host, const char *machine, const GuestSockets *sockets, int vmm_pidfd) {
        int pidfd;

        /* The node's rules are checked at each start, since a reload of the firewall may have flushed
         * them. */
        int r = uid_of_gateway(host, machine) == 0 ? -ESRCH : network_guard_node(host);
        if (r < 0)
                return r;

        auto_fd int group = cgroup_create_for_gateway(host, machine);
        r = group < 0 ? group : clone_into(group, &pidfd);
        if (r != 0)
                return r < 0 ? r : pidfd;

        log_errno(become_gateway(host, machine, sockets, vmm_pidfd), "Cannot jail the gateway of %s",
                  machine);
        _exit(EXIT_FAILURE);
}
