/* boot.c: loads the modules, mounts the root disk and the kernel's file systems, and sets up the network. It
 * runs nothing from the root disk, so that any image can be a template. */
#include "agent/boot/boot.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <net/route.h>
#include <netinet/ether.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/agent/protocol.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

#define NEW_ROOT "/sysroot"
#define MS_PLAIN (MS_NOSUID | MS_NODEV | MS_NOEXEC)

static int mount_at(const char *source, const char *path, const char *type, unsigned long flags,
                    const char *options) {
        (void) mkdir(path, 0755);
        if (mount(source, path, type, flags, options) < 0)
                return log_errno(negative_errno(), "Cannot mount %s on %s", source, path);
        return 0;
}

static int load_modules(void) {
        auto_cleanup(globfree) glob_t modules = {};

        /* The files' names are numbered in the order in which they must be loaded. */
        if (glob("/modules/*.ko", 0, NULL, &modules) != 0)
                return 0;

        for (size_t i = 0; i < modules.gl_pathc; i++) {
                const char *path = modules.gl_pathv[i];
                auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
                if (fd < 0 || (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != EEXIST))
                        return log_errno(negative_errno(), "Cannot load %s", path);
                (void) unlink(path);
        }
        return 0;
}

static int switch_root(const char *drive) {
        /* With noinit_itable, ext4 does not zero its inode tables. They are zero already, and writing them
         * would unshare the blocks of the cloned disk. */
        int r = mount_at(drive, NEW_ROOT, "ext4", MS_NOATIME, "noinit_itable");
        if (r >= 0)
                r = mount_at("/dev", NEW_ROOT "/dev", NULL, MS_MOVE, NULL);
        if (r < 0)
                return r;

        if (chdir(NEW_ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
            chdir("/") < 0)
                return log_errno(negative_errno(), "Cannot switch to the root disk");
        return 0;
}

static int mount_system(void) {
        static const struct {
                const char *type, *path;
                unsigned long flags;
                const char *options;
        } mounts[] = {
                { "proc", "/proc", MS_PLAIN, NULL },
                { "sysfs", "/sys", MS_PLAIN, NULL },
                /* favordynmods: otherwise each command's move into its cgroup waits for an RCU grace period.
                 */
                { "cgroup2", "/sys/fs/cgroup", MS_PLAIN, "favordynmods" },
                { "devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666" },
                { "mqueue", "/dev/mqueue", MS_PLAIN, NULL },
                /* These are bounded, because the OOM killer cannot take back what they hold. */
                { "tmpfs", "/dev/shm", MS_NOSUID | MS_NODEV, "mode=1777,size=50%" },
                { "tmpfs", "/run", MS_NOSUID | MS_NODEV, "mode=755,size=10%" },
        };
        static const char *const links[][2] = {
                { "/proc/self/fd", "/dev/fd" },
                { "/proc/self/fd/0", "/dev/stdin" },
                { "/proc/self/fd/1", "/dev/stdout" },
                { "/proc/self/fd/2", "/dev/stderr" },
        };

        for (size_t i = 0; i < ELEMENTSOF(mounts); i++) {
                int r = mount_at(mounts[i].type, mounts[i].path, mounts[i].type, mounts[i].flags,
                                 mounts[i].options);
                if (r < 0)
                        return r;
        }
        for (size_t i = 0; i < ELEMENTSOF(links); i++)
                if (symlink(links[i][0], links[i][1]) < 0)
                        return log_errno(negative_errno(), "Cannot make %s", links[i][1]);

        (void) mkdir("/run/lock", 01777);
        return 0;
}

static struct sockaddr ipv4(in_addr_t address) {
        union {
                struct sockaddr_in ipv4;
                struct sockaddr generic;
        } result = { .ipv4 = { .sin_family = AF_INET, .sin_addr.s_addr = address } };

        return result.generic;
}

static int configure_network(void) {
        char link[] = "eth0";
        struct ifreq loopback_up = { .ifr_name = "lo", .ifr_flags = IFF_UP };
        struct ifreq link_up = { .ifr_name = "eth0", .ifr_flags = IFF_UP };
        struct ifreq address = { .ifr_name = "eth0", .ifr_addr = ipv4(inet_addr(GUEST_ADDRESS)) };
        struct ifreq mask = { .ifr_name = "eth0", .ifr_addr = ipv4(htonl(~0U << (32 - LINK_PREFIX_LENGTH))) };
        struct rtentry route = {
                .rt_dst = ipv4(INADDR_ANY),
                .rt_genmask = ipv4(INADDR_ANY),
                .rt_gateway = ipv4(inet_addr(HOST_ADDRESS)),
                .rt_flags = RTF_UP | RTF_GATEWAY,
                .rt_dev = link,
        };
        struct arpreq neighbour = {
                .arp_pa = ipv4(inet_addr(HOST_ADDRESS)),
                .arp_ha.sa_family = ARPHRD_ETHER,
                .arp_flags = ATF_COM | ATF_PERM,
                .arp_dev = "eth0",
        };
        memcpy(neighbour.arp_ha.sa_data, ether_aton(HOST_MAC), ETH_ALEN);

        /* The link has no IPv6 peer; without this, solicitations would keep waking the VMM. */
        (void) file_write(AT_FDCWD, "/proc/sys/net/ipv6/conf/eth0/disable_ipv6", "1");

        auto_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback_up) < 0 || ioctl(fd, SIOCSIFADDR, &address) < 0 ||
            ioctl(fd, SIOCSIFNETMASK, &mask) < 0 || ioctl(fd, SIOCSIFFLAGS, &link_up) < 0 ||
            ioctl(fd, SIOCADDRT, &route) < 0 || ioctl(fd, SIOCSARP, &neighbour) < 0)
                return log_errno(negative_errno(), "Cannot configure the network");
        return 0;
}

int boot_guest(Drives *drives) {
        umask(0);
        int r = mount_at("devtmpfs", "/dev", "devtmpfs", MS_NOSUID, "mode=755,size=4m");
        if (r >= 0)
                r = load_modules();
        if (r < 0)
                return r;

        if (drives_find(drives) < 0)
                return log_errno(-ENODEV, "The VM needs a root disk and a read-only drive of modules");

        r = switch_root(FORMAT("/dev/%s", drives->all[0].name));
        if (r >= 0)
                r = mount_system();
        if (r >= 0)
                r = configure_network();
        if (r < 0)
                return r;

        pit_stop_if_unused();

        /* A guest can do without further modules, so a damaged /lib does not stop it. */
        (void) mount_at(FORMAT("/dev/%s", drives->modules), MODULES_DIRECTORY, "ext4",
                        MS_RDONLY | MS_NOSUID | MS_NODEV, NULL);
        sysctls_apply();
        devices_prepare();
        umask(022);

        drives->all[0].mount = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        return drives->all[0].mount < 0 ? log_errno(negative_errno(), "Cannot open the root") : 0;
}
