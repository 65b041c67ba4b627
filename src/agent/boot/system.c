/* system.c: the work that udev and systemd-sysctl do on an ordinary machine, for a guest that runs neither. A
 * guest can do without any of it, so nothing here stops a boot. */
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>

#include "agent/boot/boot.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

void sysctls_apply(void) {
        static const char *const settings[][2] = {
                /* Many images have no modprobe, so the drive of modules brings one. */
                { "kernel/modprobe", MODULES_DIRECTORY "/.space/modprobe" },

                /* As in a Docker container, any user may ping, and may listen on port 80. */
                { "net/ipv4/ping_group_range", "0 2147483647" },
                { "net/ipv4/ip_unprivileged_port_start", "0" },

                /* The defaults of these two follow the guest's memory. They are too low to watch one
                 * node_modules, and to open as many files as a command's own limit allows. */
                { "fs/inotify/max_user_watches", "131072" },
                { "fs/file-max", "1048576" },

                /* Elasticsearch refuses to start with the default. This is systemd's value. */
                { "vm/max_map_count", "1048576" },
        };

        for (size_t i = 0; i < ELEMENTSOF(settings); i++)
                (void) file_write(AT_FDCWD, FORMAT("/proc/sys/%s", settings[i][0]), settings[i][1]);
}

/* A line of modules.devname is a module, its node below /dev, and the node's numbers: "tun net/tun c10:200".
 */
static void make_static_node(char *line) {
        int64_t major, minor;

        (void) strsep(&line, " ");
        const char *name = strsep(&line, " "), *number = startswith(strsep(&line, ":"), "c");
        if (parse_decimal(number, UINT16_MAX, &major) < 0 ||
            parse_decimal(strsep(&line, "\n"), UINT16_MAX, &minor) < 0)
                return;

        if (strchr(name, '/'))
                (void) mkdir(FORMAT("/dev/%.*s", (int) strcspn(name, "/"), name), 0755);
        (void) mknod(FORMAT("/dev/%s", name), S_IFCHR | 0600, makedev((unsigned) major, (unsigned) minor));
}

void devices_prepare(void) {
        struct utsname system;
        char line[256];

        /* Opening one of these nodes makes the kernel load its driver. */
        (void) uname(&system);
        auto_file FILE *list = fopen(FORMAT(MODULES_DIRECTORY "/%s/modules.devname", system.release), "re");
        while (list && fgets(line, sizeof(line), list))
                make_static_node(line);

        (void) chmod("/dev/fuse", 0666);
        (void) chmod("/dev/net/tun", 0666);
}
