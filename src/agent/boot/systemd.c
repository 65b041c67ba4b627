/* systemd.c: makes systemd process 1 of a guest whose disk asks for it, with the agent going on beside it.
 *
 * systemd takes the users' cgroup for the root of the tree, so its units are limited, and frozen for a
 * snapshot, with everything else. It starts frozen too, and so first runs once the guest has its name, its
 * clock and its volumes. */
#include <sys/stat.h>

#include "agent/boot/boot.h"
#include "agent/files/files.h"
#include "agent/process/cgroup.h"
#include "lib/agent/protocol.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

#define PROGRAM "/lib/systemd/systemd"
#define UNITS "/run/systemd/system/"
#define SETTINGS "/run/systemd/system.conf.d/space.conf"

/* These are masked in /run, so a unit of the same name in /etc still runs. */
static const char *const unwanted[] = {
        /* The agent sets up the network and the clock, and nobody is at the console. */
        "systemd-networkd.service", "systemd-networkd.socket", "systemd-networkd-wait-online.service",
        "NetworkManager.service", "NetworkManager-wait-online.service", "systemd-timesyncd.service",
        "systemd-firstboot.service", "getty.target", "serial-getty@.service",

        /* /tmp stays on the disk, with what a build has left in it. */
        "tmp.mount",

        /* Every copy of a template would run these at once, and apt's would take its lock from the user. */
        "apt-daily.timer", "apt-daily-upgrade.timer", "fstrim.timer", "e2scrub_all.timer", "man-db.timer"
};

bool systemd_is_wanted(void) {
        return file_exists(GUEST_SYSTEMD_MARK) && access(PROGRAM, X_OK) >= 0;
}

static void configure(void) {
        (void) make_parents(UNITS);
        for (size_t i = 0; i < ELEMENTSOF(unwanted); i++)
                (void) !symlink("/dev/null", FORMAT(UNITS "%s", unwanted[i]));

        /* A unit would otherwise get only 15% of the sandbox's processes. */
        (void) make_parents(SETTINGS);
        auto_fd int fd = open(SETTINGS, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
        (void) dprintf(fd, "[Manager]\nDefaultTasksMax=100%%\n");
}

int systemd_start(void) {
        configure();

        int r = cgroup_freeze(after(SEC));
        if (r >= 0)
                r = checked(fork());
        if (r <= 0)
                return r < 0 ? r : checked(setsid());

        r = cgroup_enter_as_init();
        if (r >= 0)
                r = checked(execl(PROGRAM, PROGRAM, "--unit=multi-user.target", "--show-status=no", NULL));
        _exit(log_errno(r, "Cannot start systemd") < 0);
}
