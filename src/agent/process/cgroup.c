/* cgroup.c: creates, limits, freezes and kills the cgroups of users' processes. */
#include "agent/process/cgroup.h"

#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

#define SANDBOX_CGROUP CGROUP_ROOT "/sandbox"
#define GROUP_PATH(group, file) FORMAT("%s/%" PRIu64 "%s", cgroup_of_users(), (group), (file))

/* This much memory is kept from users, so that the agent can still buffer output and answer when they have
 * taken all they may. */
#define AGENT_MEMORY (64 * MIB)

/* This many processes are kept from any one command, so that after a fork bomb the next one can still run a
 * pipeline. */
#define SPARE_PROCESSES 32

static bool users_have_the_root;

const char *cgroup_of_users(void) {
        return users_have_the_root ? CGROUP_ROOT : SANDBOX_CGROUP;
}

/* The root of a new cgroup namespace is the group that its maker is in, so the agent steps in and out. */
static int show_as_root(void) {
        int r = file_write(AT_FDCWD, CGROUP_ROOT "/cgroup.subtree_control", "+cpu +cpuset +io");

        if (r >= 0)
                r = file_write(AT_FDCWD, SANDBOX_CGROUP "/cgroup.procs", "0");
        if (r >= 0)
                r = checked(unshare(CLONE_NEWCGROUP));
        if (r >= 0)
                r = file_write(AT_FDCWD, CGROUP_ROOT "/cgroup.procs", "0");
        if (r >= 0)
                r = checked(umount(CGROUP_ROOT));
        users_have_the_root = true;
        return r < 0 ? r
                     : checked(mount("cgroup2", CGROUP_ROOT, "cgroup2", MS_NOSUID | MS_NODEV | MS_NOEXEC,
                                     NULL));
}

int cgroup_setup(bool for_systemd) {
        int64_t available_kib;

        int r = file_write(AT_FDCWD, CGROUP_ROOT "/cgroup.subtree_control", "+memory +pids");
        if (r >= 0)
                r = checked(mkdir(SANDBOX_CGROUP, 0755));
        if (r >= 0 && for_systemd)
                r = show_as_root();
        if (r >= 0)
                r = file_write(AT_FDCWD, USERS_FILE("/cgroup.subtree_control"), "+pids");
        if (r >= 0)
                r = checked(mkdir(GROUP_PATH((uint64_t) GROUP_HELPERS, ""), 0755));
        if (r >= 0)
                r = checked(mkdir(GROUP_PATH(GROUP_RECORDERS, ""), 0755));
        if (r >= 0)
                r = file_read_number(AT_FDCWD, "/proc/meminfo", "MemAvailable:", &available_kib);
        if (r < 0)
                return r;

        int64_t available = available_kib * (int64_t) KIB;
        return file_write(AT_FDCWD, USERS_FILE("/memory.max"),
                          FORMAT("%" PRId64, MAX(available - (int64_t) AGENT_MEMORY, available / 2)));
}

int cgroup_limit_processes(int64_t max) {
        return file_write(AT_FDCWD, USERS_FILE("/pids.max"), FORMAT("%" PRId64, max));
}

int cgroup_freeze(usec_t deadline) {
        auto_fd int events = open(USERS_FILE("/cgroup.events"), O_RDONLY | O_CLOEXEC);
        if (events < 0)
                return negative_errno();

        int r = file_write(AT_FDCWD, USERS_FILE("/cgroup.freeze"), "1");
        if (r < 0)
                return r;

        for (;;) {
                char text[128] = {};
                if (pread(events, text, sizeof(text) - 1, 0) < 0)
                        return negative_errno();
                if (strstr(text, "frozen 1"))
                        return 0;

                usec_t left = deadline - monotonic();
                if (left <= 0)
                        return -ETIMEDOUT;
                poll(&(struct pollfd) { .fd = events, .events = POLLPRI }, 1, (int) (left / MSEC) + 1);
        }
}

int cgroup_thaw(void) {
        return file_write(AT_FDCWD, USERS_FILE("/cgroup.freeze"), "0");
}

json_t *cgroup_stats(void) {
        const struct {
                const char *name, *path, *key;
        } sources[] = {
                { "memory_max", USERS_FILE("/memory.max"), "" },
                { "memory_current", USERS_FILE("/memory.current"), "" },
                { "pids_max", USERS_FILE("/pids.max"), "" },
                { "pids_current", USERS_FILE("/pids.current"), "" },
                { "cpu_usage_usec", USERS_FILE("/cpu.stat"), "usage_usec " },
                { "network_tx_bytes", "/sys/class/net/eth0/statistics/tx_bytes", "" },
                { "network_rx_bytes", "/sys/class/net/eth0/statistics/rx_bytes", "" },
        };
        json_t *stats = json_object();

        for (size_t i = 0; i < ELEMENTSOF(sources); i++) {
                int64_t value;
                if (file_read_number(AT_FDCWD, sources[i].path, sources[i].key, &value) >= 0)
                        json_object_set_new(stats, sources[i].name, json_integer(value));
        }
        return stats;
}

int cgroup_create(uint64_t group, int64_t max_processes) {
        if (mkdir(GROUP_PATH(group, ""), 0755) < 0)
                return negative_errno();

        return file_write(AT_FDCWD, GROUP_PATH(group, "/pids.max"),
                          FORMAT("%" PRId64, MAX(max_processes - SPARE_PROCESSES, max_processes / 2)));
}

int cgroup_enter(uint64_t group) {
        /* Unlike a fork, a move is allowed past pids.max: a command starts even in a full sandbox. */
        return file_write(AT_FDCWD, GROUP_PATH(group, "/cgroup.procs"), "0");
}

int cgroup_enter_as_init(void) {
        int r = checked(mkdir(USERS_FILE("/init.scope"), 0755));

        return r < 0 ? r : file_write(AT_FDCWD, USERS_FILE("/init.scope/cgroup.procs"), "0");
}

int cgroup_kill(uint64_t group) {
        return file_write(AT_FDCWD, GROUP_PATH(group, "/cgroup.kill"), "1");
}

int cgroup_remove(uint64_t group) {
        return rmdir(GROUP_PATH(group, "")) < 0 && errno != ENOENT ? negative_errno() : 0;
}
