/* uid.c: the table of UIDs in use. A running VMM owns its machine's disk, so a restarted daemon rebuilds the
 * table from the owners of those files. */
#include "hostd/isolation/uid.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "hostd/isolation/cgroup.h"
#include "hostd/pool/pool.h"
#include "lib/host/jail.h"

#define UID_KEY(uid) FORMAT("%u", (uid))

static int add_lease(Host *host, const char *machine, uid_t uid) {
        if (json_object_set_new(host->uids_in_use, UID_KEY(uid), json_true()) < 0 ||
            json_object_set_new(host->uid_of_machine, machine, json_integer(uid)) < 0)
                return -ENOMEM;
        return 0;
}

int uid_scan(Host *host) {
        auto_json json_t *machines = cgroup_list_machines(host);

        host->uid_of_machine = json_object();
        host->uids_in_use = json_object();
        if (!machines || !host->uid_of_machine || !host->uids_in_use)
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

int uid_acquire(Host *host, const char *machine, uid_t *ret) {
        /* The choice is random, so that a UID is rarely used twice, even by two nodes on one kernel. */
        do
                *ret = UID_FIRST + arc4random_uniform(UID_COUNT);
        while (field(host->uids_in_use, UID_KEY(*ret)));
        return add_lease(host, machine, *ret);
}

uid_t uid_of_gateway(const Host *host, const char *machine) {
        uid_t uid = (uid_t) field_int(host->uid_of_machine, machine);

        return uid - UID_FIRST < UID_COUNT ? uid + UID_COUNT : 0;
}

void uid_release(Host *host, const char *machine) {
        (void) json_object_del(host->uids_in_use, UID_KEY((uid_t) field_int(host->uid_of_machine, machine)));
        (void) json_object_del(host->uid_of_machine, machine);
}
