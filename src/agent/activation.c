/* activation.c: the two calls around a snapshot.
 *
 * "freeze" stops users' processes, so that they are still stopped when a restored VM starts to run. Many VMs
 * may be restored from one snapshot, and at first they all have the same name, token, clock and random state.
 * "activate" replaces those, and only then thaws the processes. */
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/random.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "agent/calls.h"
#include "agent/process/cgroup.h"
#include "lib/base/file.h"

#define FREEZE_TIMEOUT (2 * SEC)

#define ENTROPY_TEXT_SIZE 64

static int reseed(const char *hex) {
        struct {
                int bits, size;
                char text[ENTROPY_TEXT_SIZE];
        } seed = { .bits = 4 * ENTROPY_TEXT_SIZE, .size = ENTROPY_TEXT_SIZE };

        if (!hex || strlen(hex) != ENTROPY_TEXT_SIZE)
                return -EINVAL;
        memcpy(seed.text, hex, sizeof(seed.text));

        /* The device is kept open, so that a guest whose user has removed it can still be woken. */
        static int fd = -EBADF;
        if (fd < 0)
                fd = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
        if (fd < 0 || ioctl(fd, RNDADDENTROPY, &seed) < 0 || ioctl(fd, RNDRESEEDCRNG) < 0)
                return negative_errno();
        return 0;
}

json_t *call_activate(Connection *connection, json_t *request) {
        Agent *agent = connection->agent;
        const char *hostname = field_text(request, "hostname"), *token = field_text(request, "new_token");
        if (!hostname || !token || field_int(request, "max_processes") <= 0)
                return call_error("invalid", "an activation needs hostname, new_token and max_processes");

        int r = clock_set(field_int(request, "time_usec"));
        if (r >= 0)
                r = reseed(field_text(request, "entropy"));
        if (r < 0)
                return call_error("failed", "cannot set the clock or the entropy: %s", strerror(-r));

        drives_thaw(&agent->drives);
        if (!field_is(agent->activation, "new_token", token)) {
                server_drop_others(connection);
                (void) cgroup_kill(GROUP_HELPERS);
        }

        bool is_another = !field_is(agent->activation, "hostname", hostname),
             samples = field_bool(request, "sample_metrics");
        if (is_another || samples != field_bool(agent->activation, "sample_metrics"))
                metrics_restart(agent, samples);
        if (is_another) {
                process_forget_ended(agent);
                r = checked(sethostname(hostname, strlen(hostname)));
        }
        if (r >= 0 && field_int(request, "max_processes") != field_int(agent->activation, "max_processes"))
                r = cgroup_limit_processes(field_int(request, "max_processes"));
        if (r < 0)
                return call_error("failed", "cannot set the host name or the limits: %s", strerror(-r));

        /* A file system with errors refuses to grow. Its owner can repair it only if the guest runs, so this
         * is reported and the host decides. */
        auto_json json_t *problem = drives_apply(&agent->drives, request);

        json_decref(agent->activation);
        agent->activation = json_incref(request);
        identity_publish(&agent->identity, agent->activation);

        r = cgroup_thaw();
        return r < 0 ? call_error("failed", "cannot thaw: %s", strerror(-r))
                     : json_pack("{ss sO*}", "installed", agent->installed, "problem", problem);
}

void activation_add_tenancy(Agent *agent, const json_t *tenancy) {
        if (!tenancy || !field_bool(agent->activation, "awaits_tenancy"))
                return;

        json_object_update(field(agent->activation, "env"), field(tenancy, "env"));
        json_object_set(agent->activation, "sample_metrics", field(tenancy, "sample_metrics"));
        json_object_del(agent->activation, "awaits_tenancy");
        if (field_bool(tenancy, "sample_metrics"))
                metrics_restart(agent, true);
        identity_publish(&agent->identity, agent->activation);
}

/* The sync runs in a child because it can hang, for example on a frozen file system. */
static int sync_with_deadline(usec_t timeout) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
                return negative_errno();

        auto_fd int done = ends[0];
        pid_t pid = fork();
        if (pid == 0) {
                close_all_but(ends[1], ends[1]);
                sync();
                _exit(EXIT_SUCCESS);
        }
        fd_close(&ends[1]);
        if (pid < 0)
                return negative_errno();

        return poll(&(struct pollfd) { .fd = done }, 1, (int) (timeout / MSEC)) > 0 ? 0 : -ETIMEDOUT;
}

json_t *call_freeze(Connection *connection, json_t *request) {
        Drives *drives = &connection->agent->drives;

        drives_thaw(drives);
        bool frozen = cgroup_freeze(after(FREEZE_TIMEOUT)) >= 0;
        usec_t timeout = field_int(request, "sync_timeout_usec");

        bool synced = timeout > 0 && sync_with_deadline(timeout) >= 0;

        return json_pack("{sb sb so*}", "frozen", frozen, "synced", synced, "reclaimable",
                         synced ? drives_worth_reporting(drives) : NULL);
}
