/* door.c: see door.h. */
#include "hostd/door.h"

#include <sys/wait.h>

#include "hostd/cgroup.h"
#include "hostd/child.h"
#include "hostd/gateway.h"
#include "hostd/network.h"
#include "hostd/uid.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

#define FAREWELL_TIMEOUT (2 * SEC)

/* So that a guest which can crash its gateway cannot keep the node forking. */
#define START_INTERVAL (500 * MSEC)

typedef struct Door {
        LIST_ENTRY(Door) link;
        Host *host;
        Uuid machine;
        int vmm;
        GuestSockets sockets;
        sd_event_source *vmm_exit, *knocks[2], *gateway_exit, *delay;
        usec_t started_at;
} Door;

static void stop_watching(Door *door) {
        for (size_t i = 0; i < ELEMENTSOF(door->knocks); i++)
                door->knocks[i] = sd_event_source_disable_unref(door->knocks[i]);
        door->delay = sd_event_source_disable_unref(door->delay);
}

/* The sockets would keep the namespace alive. */
static void let_go(Door *door) {
        stop_watching(door);
        guest_sockets_done(&door->sockets);
        door->vmm_exit = sd_event_source_disable_unref(door->vmm_exit);
        fd_close(&door->vmm);
}

static void watch_later(Door *door);

static int on_gateway_exit(sd_event_source *, int pidfd, uint32_t, void *userdata) {
        Door *door = userdata;
        siginfo_t info = {};

        if (waitid(P_PIDFD, (id_t) pidfd, &info, WEXITED | WNOHANG) >= 0 && info.si_status != 0)
                log_warning("The gateway of %s ended with %s %d", door->machine.text,
                            info.si_code == CLD_EXITED ? "status" : "signal", info.si_status);

        door->gateway_exit = sd_event_source_disable_unref(door->gateway_exit);
        if (door->vmm >= 0)
                watch_later(door);
        return 0;
}

/* Takes the pidfd, or passes on the error that stands in its place. */
static int follow_gateway(Door *door, int pidfd) {
        int r = pidfd < 0 ? pidfd
                          : sd_event_add_io(task_event(), &door->gateway_exit, pidfd, EPOLLIN,
                                            on_gateway_exit, door);
        if (r >= 0)
                return sd_event_source_set_io_fd_own(door->gateway_exit, true);

        fd_close(&pidfd);
        return r;
}

static int on_knock(sd_event_source *, int, uint32_t, void *userdata) {
        Door *door = userdata;

        stop_watching(door);
        door->started_at = monotonic();

        int r = follow_gateway(door,
                               gateway_start(door->host, door->machine.text, &door->sockets, door->vmm));
        if (r < 0) {
                log_errno(r, "Cannot start the gateway of %s", door->machine.text);
                watch_later(door);
        }
        return 0;
}

static int watch(Door *door) {
        int r = door->sockets.tcp >= 0 ? 0
                                       : network_open_guest_sockets(door->host, door->vmm, &door->sockets);
        if (r >= 0)
                r = sd_event_add_io(task_event(), &door->knocks[0], door->sockets.tcp, EPOLLIN, on_knock,
                                    door);
        return r < 0 ? r
                     : sd_event_add_io(task_event(), &door->knocks[1], door->sockets.udp, EPOLLIN, on_knock,
                                       door);
}

static int on_delay(sd_event_source *, uint64_t, void *userdata) {
        Door *door = userdata;

        stop_watching(door);
        int r = watch(door);
        if (r < 0) {
                log_errno(r, "Cannot listen for the guest of %s", door->machine.text);
                door->started_at = after(10 * SEC);
                watch_later(door);
        }
        return 0;
}

static void watch_later(Door *door) {
        stop_watching(door);
        (void) sd_event_add_time(task_event(), &door->delay, CLOCK_MONOTONIC,
                                 (uint64_t) (door->started_at + START_INTERVAL), MSEC, on_delay, door);
}

static int on_vmm_exit(sd_event_source *, int, uint32_t, void *door) {
        let_go(door);
        return 0;
}

static int door_new(Host *host, const char *machine, int vmm_pidfd, Door **ret) {
        Door *door = *ret = calloc(1, sizeof(Door));
        if (!door)
                return -ENOMEM;

        *door = (Door) { .host = host,
                         .vmm = fcntl(vmm_pidfd, F_DUPFD_CLOEXEC, 0),
                         .sockets = GUEST_SOCKETS_INIT };
        text_set(door->machine.text, "%s", machine);
        LIST_INSERT_HEAD(&host->doors, door, link);
        return door->vmm < 0 ? negative_errno()
                             : sd_event_add_io(task_event(), &door->vmm_exit, door->vmm, EPOLLIN, on_vmm_exit,
                                               door);
}

int door_open(Host *host, const char *machine, int vmm_pidfd) {
        Door *door;

        int r = door_new(host, machine, vmm_pidfd, &door);
        return r < 0 ? r : watch(door);
}

int doors_adopt(Host *host) {
        auto_json json_t *machines = cgroup_list_machines(host);
        if (!machines)
                return -ENOMEM;

        for_each_text(machine, machines) {
                auto_fd int vmm = cgroup_open_vmm(host, machine, NULL);
                Door *door;

                if (vmm < 0)
                        continue;

                int r = door_new(host, machine, vmm, &door);
                if (r < 0)
                        return r;
                if (follow_gateway(door, cgroup_open_process(host, GATEWAY_GROUP(machine), NULL)) < 0)
                        (void) on_delay(NULL, 0, door);
        }
        return 0;
}

int door_remove(Host *host, const char *machine) {
        auto_fd int gateway = -EBADF;
        Door *door;

        LIST_FOREACH(door, &host->doors, link)
                if (streq(door->machine.text, machine))
                        break;
        if (!door)
                return cgroup_destroy(host, GATEWAY_GROUP(machine));

        /* It stays listed meanwhile: a gateway that has only just started has yet to be recognized. */
        let_go(door);
        if (door->gateway_exit) {
                gateway = fcntl(sd_event_source_get_io_fd(door->gateway_exit), F_DUPFD_CLOEXEC, 0);
                (void) await_exit(gateway, after(FAREWELL_TIMEOUT));
        }

        int r = cgroup_destroy(host, GATEWAY_GROUP(machine));
        if (gateway >= 0)
                (void) await_exit(gateway, after(FAREWELL_TIMEOUT));

        LIST_REMOVE(door, link);
        sd_event_source_disable_unref(door->gateway_exit);
        free(door);
        return r;
}

json_t *doors_list(const Host *host, const json_t *filter) {
        json_t *list = json_array();
        const Door *door;

        LIST_FOREACH(door, &host->doors, link) {
                if (!door->gateway_exit ||
                    (field(filter, "machine") && !field_is(filter, "machine", door->machine.text)))
                        continue;

                json_int_t uid = uid_of_gateway(host, door->machine.text);
                if (field_int_or(filter, "uid", uid) == uid)
                        json_array_append_new(
                                list, json_pack("{ss sI}", "machine", door->machine.text, "uid", uid));
        }
        return list;
}
