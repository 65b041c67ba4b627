/* systemd.c: the commands that install systemd in a build, and that wait for it in a guest. */
#include "builder/systemd.h"

#include "builder/log.h"
#include "builder/machine.h"
#include "lib/agent/protocol.h"

#define HAS_SYSTEMD "[ -x /lib/systemd/systemd ]"

static int run_script(Build *build, const char *script) {
        return machine_run(
                build, json_pack("{s[sss] ss}", "command", "/bin/sh", "-c", script, "user", "root"), NULL);
}

int systemd_install(Build *build, const json_t *step) {
        /* Without a machine-id, systemd would take each boot for the first, and enable every unit. */
        int r = run_script(
                build,
                "set -e; if ! " HAS_SYSTEMD "; then "
                " command -v apt-get >/dev/null || { echo the image has neither systemd nor apt-get; exit 1; }; "
                " apt-get update; "
                " DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends systemd dbus; "
                "fi; : >>/etc/machine-id; : >" GUEST_SYSTEMD_MARK);
        if (r > 0 && !field_bool(step, "is_optional"))
                return fail(&build->caller.fault, FAULT_INVALID, "cannot install systemd: %s",
                            build->last_output);
        if (r > 0)
                build_log(build, "warn", "systemd could not be installed, so no unit will run");
        if (r != 0)
                return MIN(r, 0);
        return json_object_set_new(build->manifest, "systemd", json_true()) < 0 ? -ENOMEM : 1;
}

/* Debian's packages enable their units even where systemd is missing, and nearly every image has e2scrub's.
 */
int systemd_is_expected(Build *build) {
        int r = run_script(build, HAS_SYSTEMD
                           " && exit; "
                           "for unit in /etc/systemd/system/multi-user.target.wants/*.service; do "
                           " case $unit in */e2scrub_reap.service | *'*'*) ;; *) exit 0 ;; esac; "
                           "done; exit 1");

        /* An image may have no shell. */
        if (r == -ENOEXEC)
                build->caller.fault = (Fault) {};
        return r < 0 && r != -ENOEXEC ? r : r == 0;
}

bool is_init_command(const json_t *command) {
        size_t place = streq(json_string_value(json_array_get(command, 1)), "-c") ? 2 : 0;

        return STR_IN_SET(json_string_value(json_array_get(command, place)), "/sbin/init", "/usr/sbin/init",
                          "/lib/systemd/systemd", "/usr/lib/systemd/systemd");
}

/* A unit that has failed does not stop an ordinary machine either. */
json_t *systemd_apps(const json_t *manifest) {
        static const char check[] = "case $(systemctl is-system-running) in running | degraded) ;; "
                                    "*) systemctl list-jobs; sleep 1; exit 1 ;; esac";

        return field_bool(manifest, "systemd") ? json_pack("[{s[sss] ss sb}]", "ready", "/bin/sh", "-c",
                                                           check, "user", "root", "awaits_systemd", true)
                                               : json_array();
}
