/* holds.c: the task that measures the pool and holds or releases VMs, and the claims that exempt a VM from
 * that. holds.h explains the policy. */
#include "hostd/pool/holds.h"

#include <btrfsutil.h>
#include <inttypes.h>
#include <sys/statvfs.h>

#include "hostd/child.h"
#include "hostd/isolation/cgroup.h"
#include "hostd/pool/compactor.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/paths.h"
#include "lib/host/jail.h"
#include "lib/host/room.h"

#define CHECK_INTERVAL (2 * SEC)
#define CLOSE_CHECK_INTERVAL (250 * MSEC) /* This applies once less than twice the reserve is left. */
#define COMMIT_INTERVAL (3 * SEC)

/* A watcher hears of a change in the free room after the first, and of no change at all after the second. */
#define WATCH_MIN (4 * SEC)
#define WATCH_MAX (30 * SEC)

/* A write that btrfs refuses although it seems to have room is tried again no more often than this. */
#define HOLD_MIN (2 * SEC)

/* The least that a VM may write before it is held. It is enough for a guest's journal and logs, and for its
 * owner to look around and delete files. */
#define SHARE_MIN (8 * (int64_t) MIB)

typedef struct Claim {
        LIST_ENTRY(Claim) link;
        Host *host;
        ClaimRequest request;
        int64_t written_before;
        int fd;
} Claim;

/* Returns all that the VMM has written. An overwrite counts too, since btrfs puts it in new blocks and may
 * not be able to free the old ones. */
static int64_t bytes_written(const Host *host, const char *machine) {
        int64_t bytes = 0;
        pid_t pid;

        auto_fd int vmm = cgroup_open_vmm(host, machine, &pid);
        if (vmm >= 0)
                (void) file_read_number(AT_FDCWD, FORMAT("/proc/%d/io", pid), "write_bytes:", &bytes);
        return bytes;
}

static int64_t claim_unused(const Claim *claim) {
        int64_t used = bytes_written(claim->host, claim->request.machine.text) - claim->written_before;

        return claim->request.bytes - CLAMP(used, 0, claim->request.bytes);
}

static int measure(Holds *holds, Room *ret) {
        const Claim *claim;
        int64_t promised = 0;

        LIST_FOREACH(claim, &holds->claims, link)
                if (claim->request.is_promised)
                        promised += claim_unused(claim);
        room_set_promised(promised);
        return room_measure(ret);
}

static bool is_exempt(const Holds *holds, const char *machine, const Room *room) {
        const Claim *claim;

        /* A save is never frozen. If its room is taken all the same, it fails, and the VM can go on. */
        LIST_FOREACH(claim, &holds->claims, link)
                if (streq(claim->request.machine.text, machine) &&
                    (claim->request.is_promised || (room->free >= room->floor && claim_unused(claim) > 0)))
                        return true;
        return false;
}

/* Holds or releases one machine, and returns its new record. A record has "written_before" while the pool is
 * low or the machine crowds it, and "held_since" while the machine is held. */
static json_t *review_machine(Host *host, const char *machine, const Room *room, int64_t share) {
        const json_t *last = field(host->holds.records, machine);
        bool is_crowding = field(host->holds.crowding, machine), is_frozen = cgroup_is_frozen(host, machine);
        usec_t now = monotonic(), held_since = field_int_or(last, "held_since", is_frozen ? now : 0);
        json_t *record = json_object();

        if (is_crowding || room_left(room) < room->reserve) {
                int64_t written = bytes_written(host, machine),
                        before = field_int_or(last, "written_before", written);

                json_object_set_new(record, "written_before", json_integer(before));
                if (!is_frozen && (held_since || written - before > (is_crowding ? SHARE_MIN : share)) &&
                    !is_exempt(&host->holds, machine, room) && cgroup_freeze(host, machine, true) >= 0)
                        held_since = held_since ?: now;
        } else if (held_since && now - held_since >= HOLD_MIN && cgroup_freeze(host, machine, false) >= 0)
                held_since = 0;

        if (held_since)
                json_object_set_new(record, "held_since", json_integer(held_since));
        if (!held_since != !field(last, "held_since")) {
                log_warning(held_since ? "Holding the VM of %s until the pool has room"
                                       : "Released the VM of %s",
                            machine);
                host->holds.revision++;
        }
        return record;
}

static int check_pool(Host *host) {
        Holds *holds = &host->holds;
        auto_json json_t *machines = cgroup_list_machines(host), *records = json_object();
        Room room;

        int r = machines && records ? measure(holds, &room) : -ENOMEM;
        if (r < 0)
                return r;

        if (holds->is_low != (room_left(&room) < room.reserve)) {
                holds->is_low = !holds->is_low;
                holds->revision++;
                log_warning("The pool %s: %" PRId64 " MiB are free, and its reserve is %" PRId64 " MiB",
                            holds->is_low ? "is low" : "has room again", room_left(&room) / (int64_t) MIB,
                            room.reserve / (int64_t) MIB);
        }

        int64_t share = (room_left(&room) - room.reserve / 2) / MAX((int64_t) json_array_size(machines), 1);
        for_each_text(machine, machines)
                json_object_set_new(records, machine,
                                    review_machine(host, machine, &room, MAX(share, SHARE_MIN)));

        /* A held machine that is gone is a change too. */
        holds->revision += (holds->is_low || json_object_size(holds->crowding) > 0) &&
                           json_object_size(records) != json_object_size(holds->records);
        json_decref(holds->records);
        holds->records = TAKE_PTR(records);
        holds->room = room;
        wait_queue_wake(&holds->changes);
        return 0;
}

static void keep_checking(void *userdata) {
        Host *host = userdata;
        const Room *room = &host->holds.room;

        for (;;) {
                (void) task_park(
                        after(room_left(room) < 2 * room->reserve ? CLOSE_CHECK_INTERVAL : CHECK_INTERVAL));

                int r = check_pool(host);
                if (r < 0)
                        log_errno(r, "Cannot measure the pool");
        }
}

static int commit(const void *) {
        return btrfs_util_sync(POOL) == BTRFS_UTIL_OK ? 0 : negative_errno();
}

/* What is deleted becomes free only with a commit, and btrfs by itself makes one every 30 seconds. */
static void keep_committing(void *userdata) {
        Holds *holds = userdata;

        for (;;)
                if (holds->is_low) {
                        (void) run_in_child(commit, NULL);
                        task_sleep(COMMIT_INTERVAL);
                } else
                        (void) wait_queue_wait(&holds->changes, NEVER);
}

int holds_start(Host *host) {
        /* Starting from the clock, the revision matches none that an earlier daemon gave out. */
        host->holds.revision = wall_clock();

        int r = room_setup();
        if (r >= 0)
                r = check_pool(host);
        if (r >= 0)
                r = task_spawn(keep_checking, host, &host->holds.task);
        if (r >= 0)
                r = task_spawn(keep_committing, &host->holds, NULL);
        return r < 0 ? r : compaction_start(host);
}

int holds_require_thawed(const Host *host, const char *machine, Fault *fault) {
        if (!cgroup_is_frozen(host, machine))
                return 0;

        fault_set(fault, FAULT_FULL, HELD_MESSAGE);
        return -ENOSPC;
}

/* Keeps the claim until the caller closes the other end of its pipe, or dies. */
static void keep_claim(void *userdata) {
        auto_free Claim *claim = userdata;
        auto_buffer Buffer nothing = {};
        Holds *holds = &claim->host->holds;

        (void) task_read(claim->fd, &nothing, 1, NEVER);
        fd_close(&claim->fd);
        LIST_REMOVE(claim, link);
        if (holds->is_low)
                task_wake(holds->task);
        (void) measure(holds, &(Room) {});
        wait_queue_wake(&holds->changes);
}

static int await_room(Host *host, const ClaimRequest *request, Fault *fault) {
        for (;; (void) wait_queue_wait(&host->holds.changes, NEVER)) {
                Room room;

                int r = measure(&host->holds, &room);
                if (r < 0)
                        return r;

                int64_t needed = request->is_promised ? request->bytes : 0;
                int64_t kept = request->may_use_reserve ? room.floor : room.reserve;

                /* A VM that is not held may go ahead even without room, as it could without a claim. */
                if (!request->is_promised && request->may_use_reserve)
                        return room.free >= kept ? 0
                                                 : holds_require_thawed(host, request->machine.text, fault);
                if (room.free - needed < kept)
                        return room_refuse(&room, needed, kept, fault);
                if (!request->is_promised || room_left(&room) - needed >= kept)
                        return 0;
        }
}

int holds_claim(Host *host, const ClaimRequest *request, Fault *fault) {
        const char *machine = request->machine.text;
        int ends[2];

        int r = await_room(host, request, fault);
        if (r < 0 || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
                return r < 0 ? r : negative_errno();

        auto_fd int own = ends[0], theirs = ends[1];
        auto_free Claim *claim = malloc(sizeof(Claim));
        r = claim ? task_spawn(keep_claim, claim, NULL) : -ENOMEM;
        if (r < 0)
                return r;

        *claim = (Claim) { .host = host,
                           .request = *request,
                           .written_before = bytes_written(host, machine),
                           .fd = TAKE_FD(own) };
        LIST_INSERT_HEAD(&host->holds.claims, claim, link);
        TAKE_PTR(claim);

        r = measure(&host->holds, &(Room) {});
        if (r >= 0 && cgroup_is_frozen(host, machine))
                r = cgroup_freeze(host, machine, false);
        return r < 0 ? r : TAKE_FD(theirs);
}

static void await_news(Holds *holds, int64_t revision) {
        usec_t soonest = after(WATCH_MIN), latest = after(WATCH_MAX);
        int64_t free_before = holds->room.free;

        while (holds->revision == revision) {
                bool is_changing = holds->is_low || holds->room.free != free_before;

                if (wait_queue_wait(&holds->changes, is_changing ? soonest : latest) < 0)
                        return;
        }
}

int verb_watch_pool(void *host, const json_t *parameters, IpcReply *reply, Fault *) {
        Holds *holds = &((Host *) host)->holds;
        const json_int_t mib = MIB;
        const char *machine;
        json_t *record;
        struct statvfs state;

        json_decref(holds->crowding);
        holds->crowding = json_object();
        for_each_text(crowder, field(parameters, "crowding"))
                json_object_set_new(holds->crowding, crowder, json_true());

        await_news(holds, field_int(parameters, "revision"));

        if (statvfs(STATE, &state) < 0)
                return negative_errno();

        json_t *held = json_array();
        json_object_foreach(holds->records, machine, record)
                if (field(record, "held_since"))
                        json_array_append_new(held, json_string(machine));

        reply->body =
                json_pack("{sI sb sI sI sI sI sI so}", "revision", (json_int_t) holds->revision, "is_low",
                          holds->is_low, "size_mib", holds->room.size / mib, "free_mib",
                          holds->room.free / mib, "reserve_mib", holds->room.reserve / mib, "state_size_mib",
                          (json_int_t) (state.f_blocks * state.f_frsize / MIB), "state_free_mib",
                          (json_int_t) (state.f_bavail * state.f_frsize / MIB), "held", held);
        return reply->body ? 0 : -ENOMEM;
}
