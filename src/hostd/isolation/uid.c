/* uid.c: the table of UIDs in use. A running VMM owns its machine's disk, so a restarted daemon rebuilds the
 * table from the owners of those files. */
#include "hostd/isolation/uid.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "hostd/isolation/cgroup.h"
#include "hostd/pool/pool.h"
#include "lib/host/jail.h"

typedef struct Lease {
        LIST_ENTRY(Lease) link;
        Uuid machine;
        uid_t uid;
} Lease;

static int add_lease(Host *host, const char *machine, uid_t uid) {
        Lease *lease = calloc(1, sizeof(Lease));
        if (!lease)
                return -ENOMEM;

        text_set(lease->machine.text, "%s", machine);
        lease->uid = uid;
        LIST_INSERT_HEAD(&host->leases, lease, link);
        return 0;
}

int uid_scan(Host *host) {
        auto_json json_t *machines = cgroup_list_machines(host);
        if (!machines)
                return -ENOMEM;

        for_each_text(machine, machines) {
                struct stat disk;
                if (stat(POOL_PATH("machines", machine, JAIL_DISK), &disk) < 0)
                        continue;

                int r = add_lease(host, machine, disk.st_uid);
                if (r < 0)
                        return r;
        }
        return 0;
}

static bool is_taken(const Host *host, uid_t uid) {
        const Lease *lease;

        LIST_FOREACH(lease, &host->leases, link)
                if (lease->uid == uid)
                        return true;
        return false;
}

int uid_acquire(Host *host, const char *machine, uid_t *ret) {
        /* The choice is random, so that a UID is rarely used twice, even by two nodes on one kernel. */
        do
                *ret = UID_FIRST + arc4random_uniform(UID_COUNT);
        while (is_taken(host, *ret));
        return add_lease(host, machine, *ret);
}

uid_t uid_of_gateway(const Host *host, const char *machine) {
        const Lease *lease;

        LIST_FOREACH(lease, &host->leases, link)
                if (streq(lease->machine.text, machine) && lease->uid - UID_FIRST < UID_COUNT)
                        return lease->uid + UID_COUNT;
        return 0;
}

void uid_release(Host *host, const char *machine) {
        Lease *lease;

        LIST_FOREACH(lease, &host->leases, link)
                if (streq(lease->machine.text, machine)) {
                        LIST_REMOVE(lease, link);
                        free(lease);
                        return;
                }
}
