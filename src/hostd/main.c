/* main.c: starts space-hostd, and adopts the VMs that ran before it. host.h describes the daemon. */
#include <fcntl.h>
#include <sys/stat.h>

#include "hostd/isolation/cgroup.h"
#include "hostd/isolation/uid.h"
#include "hostd/launcher.h"
#include "hostd/network/network.h"
#include "hostd/pool/holds.h"
#include "hostd/pool/pool.h"
#include "hostd/verbs/verbs.h"
#include "hostd/vmm/launch.h"
#include "lib/base/log.h"
#include "lib/task/daemon.h"

static int start(void *userdata) {
        Host *host = userdata;

        umask(022);
        host->pool = pool_open();
        if (host->pool == -EMEDIUMTYPE)
                return log_errno(host->pool, POOL " must be on btrfs");
        if (host->pool < 0)
                return log_errno(host->pool, "Cannot open " POOL);

        /* PID 1 is in the node's network namespace, where gateways must run. */
        host->own_network = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
        host->node_network = open("/proc/1/ns/net", O_RDONLY | O_CLOEXEC);
        if (host->own_network < 0 || host->node_network < 0)
                return log_errno(negative_errno(), "Cannot open the node's network namespace");

        int r = cgroup_setup(host);
        if (r < 0)
                return log_errno(r, "Cannot use the cgroup of space-vms.service");

        r = holds_start(host);
        if (r < 0)
                return log_errno(r, "Cannot measure the pool");

        r = launchers_start(host);
        if (r >= 0)
                r = uid_scan(host);
        if (r >= 0)
                r = launch_setup(host);
        if (r >= 0)
                r = tproxy_adopt_all(host);
        if (r >= 0)
                r = ipc_serve(host_verbs, host);
        return r < 0 ? log_errno(r, "Cannot serve") : 0;
}

int main(void) {
        Host host = {};
        return daemon_run(start, &host);
}
