/* kernel.c: writes the kernel's settings through /sys and /proc, since its command line is signed with the
 * release and the same on every machine. */
#include "lib/node/kernel.h"

#include <glob.h>
#include <inttypes.h>

#include "lib/base/log.h"
#include "lib/node/node.h"

#define SMT_CONTROL "/sys/devices/system/cpu/smt/control"
#define CONNTRACK "/proc/sys/net/netfilter/nf_conntrack_"

/* All gateways share the table, and a full one drops new connections to the node too. This leaves room for
 * 8,192 connections, open or just closed, for each 512 MiB of memory. A full table takes about 0.5% of the
 * memory. */
#define MEMORY_FOR_EACH_CONNECTION (64 * (int64_t) KIB)
#define CONNECTIONS_PER_BUCKET 4
#define KERNELS_OWN_CONNECTIONS_MAX 262144

/* The kernel names SMT in its line about each flaw that lets a thread read its sibling's data. It says
 * "disabled" there only if the flaw would be open otherwise. */
static bool smt_leaks(void) {
        auto_cleanup(globfree) glob_t flaws = {};
        char line[512];

        (void) glob("/sys/devices/system/cpu/vulnerabilities/*", 0, NULL, &flaws);
        for (size_t i = 0; i < flaws.gl_pathc; i++)
                if (file_read_line(AT_FDCWD, flaws.gl_pathv[i], line, sizeof(line)) >= 0 &&
                    (strstr(line, "SMT vulnerable") || strstr(line, "SMT disabled")))
                        return true;
        return false;
}

static int apply_smt(const char *setting) {
        char state[32];

        /* Any other state means that the CPU or the firmware offers no SMT. */
        if (file_read_line(AT_FDCWD, SMT_CONTROL, state, sizeof(state)) < 0 ||
            !STR_IN_SET(state, "on", "off"))
                return 0;

        const char *wanted = !streq(setting, "auto") ? setting : smt_leaks() ? "off" : "on";
        if (streq(state, wanted))
                return 0;

        log_info("Turning SMT %s, since the setting smt is %s", wanted, setting);
        return file_write(AT_FDCWD, SMT_CONTROL, wanted);
}

static int size_connection_table(void) {
        int64_t connections = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / MEMORY_FOR_EACH_CONNECTION;
        if (connections <= KERNELS_OWN_CONNECTIONS_MAX)
                return 0;

        /* At a boot this runs before the firewall, which would load the module. */
        (void) ATTEMPT("modprobe", "nf_conntrack");
        int r = file_write(AT_FDCWD, CONNTRACK "buckets",
                           FORMAT("%" PRId64, connections / CONNECTIONS_PER_BUCKET));
        return r < 0 ? r : file_write(AT_FDCWD, CONNTRACK "max", FORMAT("%" PRId64, connections));
}

int kernel_apply(const json_t *settings) {
        /* A node with the kernel's own table is better than one that does not boot. */
        int r = size_connection_table();
        if (r < 0)
                log_errno(r, "Cannot enlarge the table of tracked connections");
        return apply_smt(field_text_or(settings, "smt", "auto"));
}
