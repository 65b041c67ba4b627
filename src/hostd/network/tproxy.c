/* tproxy.c: starts a sandbox's gateway on demand, much as systemd activates a service by its socket.
 *
 * Many sandboxes never send a packet, so they get no gateway. The daemon holds each sandbox's transparent
 * sockets and watches them without reading. The first packet starts a gateway, which inherits the sockets
 * with that packet still in them. If the gateway dies, the watch resumes and the next packet starts
 * another. */
#include "hostd/network/network.h"

#include <sys/wait.h>

#include "hostd/child.h"
#include "hostd/isolation/cgroup.h"
#include "hostd/isolation/uid.h"
#include "hostd/launcher.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

#define GATEWAY_EXIT_TIMEOUT (2 * SEC)

/* The least time between two starts, so that a guest which can crash its gateway cannot keep the node
 * forking. */
#define START_INTERVAL (500 * MSEC)

typedef struct Tproxy {
        LIST_ENTRY(Tproxy) link;
        Host *host;
        Uuid machine;
        int vmm;
        GuestSockets sockets;
        sd_event_source *vmm_exit, *first_packet[2], *gateway_exit, *delay;
        usec_t started_at;
} Tproxy;

static void stop_watching(Tproxy *tproxy) {
        for (size_t i = 0; i < ELEMENTSOF(tproxy->first_packet); i++)
                tproxy->first_packet[i] = sd_event_source_disable_unref(tproxy->first_packet[i]);
        tproxy->delay = sd_event_source_disable_unref(tproxy->delay);
}

/* Closes the sockets, which would otherwise keep the namespace alive after the VMM has exited. */
static void release_namespace(Tproxy *tproxy) {
        stop_watching(tproxy);
        guest_sockets_done(&tproxy->sockets);
        tproxy->vmm_exit = sd_event_source_disable_unref(tproxy->vmm_exit);
        fd_close(&tproxy->vmm);
}

static void watch_later(Tproxy *tproxy);

static int on_gateway_exit(sd_event_source *, int pidfd, uint32_t, void *userdata) {
        Tproxy *tproxy = userdata;
        siginfo_t info = {};

        if (waitid(P_PIDFD, (id_t) pidfd, &info, WEXITED | WNOHANG) >= 0 && info.si_status != 0)
                log_warning("The gateway of %s ended with %s %d", tproxy->machine.text,
                            info.si_code == CLD_EXITED ? "status" : "signal", info.si_status);

        tproxy->gateway_exit = sd_event_source_disable_unref(tproxy->gateway_exit);
        if (tproxy->vmm >= 0)
                watch_later(tproxy);
        return 0;
}

/* Watches for the gateway's exit, and takes over the pidfd. A negative pidfd is an error, which it
 * returns. */
static int follow_gateway(Tproxy *tproxy, int pidfd) {
        int r = pidfd < 0 ? pidfd
                          : sd_event_add_io(task_event(), &tproxy->gateway_exit, pidfd, EPOLLIN,
                                            on_gateway_exit, tproxy);
        if (r >= 0)
                return sd_event_source_set_io_fd_own(tproxy->gateway_exit, true);

        fd_close(&pidfd);
        return r;
}

static int on_first_packet(sd_event_source *, int, uint32_t, void *userdata) {
        Tproxy *tproxy = userdata;

        stop_watching(tproxy);
        tproxy->started_at = monotonic();

        int r = follow_gateway(
                tproxy, gateway_start(tproxy->host, tproxy->machine.text, &tproxy->sockets, tproxy->vmm));
        if (r < 0) {
                log_errno(r, "Cannot start the gateway of %s", tproxy->machine.text);
                watch_later(tproxy);
        }
        return 0;
}

static int watch(Tproxy *tproxy) {
        int r = tproxy->sockets.tcp >= 0
                        ? 0
                        : network_open_guest_sockets(tproxy->host, tproxy->vmm, &tproxy->sockets);
        if (r >= 0)
                r = sd_event_add_io(task_event(), &tproxy->first_packet[0], tproxy->sockets.tcp, EPOLLIN,
                                    on_first_packet, tproxy);
        return r < 0 ? r
                     : sd_event_add_io(task_event(), &tproxy->first_packet[1], tproxy->sockets.udp, EPOLLIN,
                                       on_first_packet, tproxy);
}

static int on_delay(sd_event_source *, uint64_t, void *userdata) {
        Tproxy *tproxy = userdata;

        stop_watching(tproxy);
        int r = watch(tproxy);
        if (r < 0) {
                log_errno(r, "Cannot listen for the guest of %s", tproxy->machine.text);
                tproxy->started_at = after(10 * SEC);
                watch_later(tproxy);
        }
        return 0;
}

static void watch_later(Tproxy *tproxy) {
        stop_watching(tproxy);
        (void) sd_event_add_time(task_event(), &tproxy->delay, CLOCK_MONOTONIC,
                                 (uint64_t) (tproxy->started_at + START_INTERVAL), MSEC, on_delay, tproxy);
}

static int on_vmm_exit(sd_event_source *, int, uint32_t, void *tproxy) {
        release_namespace(tproxy);
        return 0;
}

static int tproxy_new(Host *host, const char *machine, int vmm_pidfd, Tproxy **ret) {
        Tproxy *tproxy = calloc(1, sizeof(Tproxy));
        if (!tproxy)
                return -ENOMEM;

        *tproxy = (Tproxy) { .host = host,
                             .vmm = fcntl(vmm_pidfd, F_DUPFD_CLOEXEC, 0),
                             .sockets = GUEST_SOCKETS_INIT };
        text_set(tproxy->machine.text, "%s", machine);

        int r = tproxy->vmm < 0 ? negative_errno()
                                : uuid_index_add(&host->tproxy_of_machine, &tproxy->machine);
        if (r < 0) {
                fd_close(&tproxy->vmm);
                free(tproxy);
                return r;
        }

        *ret = tproxy;
        LIST_INSERT_HEAD(&host->tproxies, tproxy, link);
        return sd_event_add_io(task_event(), &tproxy->vmm_exit, tproxy->vmm, EPOLLIN, on_vmm_exit, tproxy);
}

/* For a launcher. It gets the VMM's pidfd, and gives the sockets in its place. */
static int open_sockets(const Host *host, void *, LauncherFds *fds) {
        auto_fd int vmm = TAKE_FD(fds->all[0]);
        GuestSockets sockets = GUEST_SOCKETS_INIT;

        int r = network_open_guest_sockets(host, vmm, &sockets);
        *fds = (LauncherFds) { { sockets.tcp, sockets.udp, sockets.raw, -EBADF, -EBADF } };
        return r;
}

int tproxy_open(Host *host, const char *machine, int vmm_pidfd) {
        auto_launcher_fds LauncherFds fds = LAUNCHER_FDS_INIT;
        Tproxy *tproxy;

        int r = fds.all[0] = checked(fcntl(vmm_pidfd, F_DUPFD_CLOEXEC, 0));
        if (r >= 0)
                r = launcher_call(host, open_sockets, NULL, 0, &fds);
        if (r >= 0)
                r = tproxy_new(host, machine, vmm_pidfd, &tproxy);
        if (r < 0)
                return r;

        tproxy->sockets = (GuestSockets) { TAKE_FD(fds.all[0]), TAKE_FD(fds.all[1]), TAKE_FD(fds.all[2]) };
        return watch(tproxy);
}

int tproxy_adopt_all(Host *host) {
        auto_json json_t *machines = cgroup_list_machines(host);
        if (!machines)
                return -ENOMEM;

        for_each_text(machine, machines) {
                auto_fd int vmm = cgroup_open_vmm(host, machine, NULL);
                Tproxy *tproxy;

                if (vmm < 0)
                        continue;

                int r = tproxy_new(host, machine, vmm, &tproxy);
                if (r < 0)
                        return r;
                if (follow_gateway(tproxy, cgroup_open_process(host, GATEWAY_GROUP(machine), NULL)) < 0)
                        (void) on_delay(NULL, 0, tproxy);
        }
        return 0;
}

int tproxy_remove(Host *host, const char *machine) {
        auto_fd int gateway = -EBADF;
        Tproxy *tproxy = UUID_INDEX_FIND(&host->tproxy_of_machine, machine, Tproxy, machine);

        if (!tproxy)
                return cgroup_destroy(host, GATEWAY_GROUP(machine));

        /* The entry stays in the list during the wait, because space-egress may still have to identify a
         * gateway that has only just started. */
        release_namespace(tproxy);
        if (tproxy->gateway_exit) {
                gateway = fcntl(sd_event_source_get_io_fd(tproxy->gateway_exit), F_DUPFD_CLOEXEC, 0);
                (void) await_exit(gateway, after(GATEWAY_EXIT_TIMEOUT));
        }

        int r = cgroup_destroy(host, GATEWAY_GROUP(machine));
        if (gateway >= 0)
                (void) await_exit(gateway, after(GATEWAY_EXIT_TIMEOUT));

        LIST_REMOVE(tproxy, link);
        uuid_index_remove(&host->tproxy_of_machine, &tproxy->machine);
        sd_event_source_disable_unref(tproxy->gateway_exit);
        free(tproxy);
        return r;
}

json_t *tproxy_list_gateways(const Host *host, const json_t *filter) {
        json_t *list = json_array();
        const Tproxy *tproxy;

        LIST_FOREACH(tproxy, &host->tproxies, link) {
                if (!tproxy->gateway_exit ||
                    (field(filter, "machine") && !field_is(filter, "machine", tproxy->machine.text)))
                        continue;

                json_int_t uid = uid_of_gateway(host, tproxy->machine.text);
                if (field_int_or(filter, "uid", uid) == uid)
                        json_array_append_new(
                                list, json_pack("{ss sI}", "machine", tproxy->machine.text, "uid", uid));
        }
        return list;
}
