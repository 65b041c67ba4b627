/* main.c: space-admin's commands, one for each unit, probe or hook that runs it. admin.h describes the
 * program. */
#include <signal.h>
#include <sys/stat.h>

#include "admin/container/container.h"
#include "admin/rack/rack.h"
#include "firstboot/firstboot.h"
#include "lib/base/log.h"
#include "lib/node/certificate.h"
#include "lib/node/job.h"
#include "lib/node/network.h"
#include "lib/node/pool.h"
#include "upgrade/upgrade.h"

#define SETTLING_SECONDS 3

static int serve(Fault *fault) {
        static Admin admin = { .lock = -EBADF, .data = -EBADF, .outcome = -EBADF };

        int r = ipc_serve_connection(admin_methods, &admin);
        if (r < 0 || !admin.then)
                return r;

        r = admin.then(&admin, fault);
        node_job_end(r, fault);
        return r;
}

/* Addresses change in bursts, and systemd drops the triggers that come while this runs. So it repeats until
 * the addresses have stayed the same. */
static int refresh_certificate(Fault *fault) {
        for (;;) {
                sleep(SETTLING_SECONDS);
                auto_json json_t *before = network_addresses(), *settings = node_settings();
                int r = certificate_refresh(settings, fault);

                auto_json json_t *now = network_addresses();
                if (r < 0 || json_equal(before, now))
                        return r;
        }
}

static const struct {
        const char *name;
        int (*run)(Fault *fault);
} commands[] = {
        { "backup", rack_back_up_if_due },
        { "boot", boot_prepare },
        { "certificate", refresh_certificate },
        { "container", container_enter },
        { "fallback", settings_fall_back },
        { "health", upgrade_check_health },
        { "join", join_as_set_up },
        { "kept", upgrade_check },
        { "pod-leave", pod_leave },
        { "pod-start", pod_start },
        { "pod-started", pod_check_started },
        { "revert", settings_revert },
        { "scrub", pool_scrub },
        { "serve", serve },
        { "system-disks", upgrade_tend_system_disks },
        { "unattended", unattended_run },
};

int main(int argc, char **argv) {
        Fault fault = {};

        signal(SIGPIPE, SIG_IGN);
        umask(022);
        for (size_t i = 0; argc == 2 && i < ELEMENTSOF(commands); i++) {
                if (!streq(argv[1], commands[i].name))
                        continue;

                int r = commands[i].run(&fault);
                if (r >= 0)
                        return EXIT_SUCCESS;

                fault_ensure(&fault, r);
                log_line(LOG_ERR, 0, "%s", fault.message);
                return EXIT_FAILURE;
        }

        fputs("systemd runs this program. To manage the node, see 'spacectl --help'.\n", stderr);
        return EXIT_FAILURE;
}
