/* verbs.c: checks each verb's arguments and takes its lock. Every verb may be repeated. */
#include "hostd/verbs/verbs.h"

#include "hostd/child.h"
#include "hostd/isolation/cgroup.h"
#include "hostd/network/namespace.h"
#include "hostd/network/tproxy.h"
#include "hostd/pool/blob.h"
#include "hostd/pool/holds.h"
#include "hostd/pool/pool.h"
#include "hostd/verbs/rack.h"
#include "hostd/vmm/jail.h"
#include "hostd/vmm/launch.h"
#include "lib/host/jail.h"

/* Checked arguments. Those that were not given are empty. */
typedef struct Arguments {
        Uuid machine, snapshot;
        Slots slots;
        pid_t vmm;
        const json_t *all;
} Arguments;

enum {
        NEEDS_MACHINE = 1 << 0,
        NEEDS_SNAPSHOT = 1 << 1,
};

static bool is_digest(const char *text) {
        return text_is_made_of(text, LOWER_HEX, 64, 64);
}

static bool is_within(int64_t value, int64_t max) {
        return value >= 1 && value <= max;
}

static int parse_slots(const json_t *volumes, Slots *ret) {
        ret->count = volumes ? VOLUMES_MAX : 0;
        for (size_t i = 0; i < json_array_size(volumes); i++) {
                const json_t *volume = json_array_get(volumes, i);

                if (i == VOLUMES_MAX || uuid_parse(field_text(volume, "id"), &ret->all[i].volume) < 0 ||
                    !is_within(field_int(volume, "size_mib"), DISK_MIB_MAX))
                        return -EINVAL;
                ret->all[i].size_mib = field_int(volume, "size_mib");
                ret->all[i].is_copy = field_bool(volume, "read_only");
                ret->all[i].is_scratch = field_bool(volume, "is_scratch");
        }
        return 0;
}

static int parse_arguments(const json_t *parameters, int needs, Arguments *ret) {
        *ret = (Arguments) { .all = parameters };

        if ((needs & NEEDS_MACHINE) && uuid_parse(field_text(parameters, "machine"), &ret->machine) < 0)
                return -EINVAL;
        if (parse_slots(field(parameters, "volumes"), &ret->slots) < 0 ||
            (uint64_t) field_int(parameters, "drive") > ret->slots.count)
                return -EINVAL;
        if ((needs & NEEDS_SNAPSHOT) || field(parameters, "snapshot"))
                return uuid_parse(field_text(parameters, "snapshot"), &ret->snapshot);
        return 0;
}

/* Runs one piece of disk work while no other verb works on the same machine, or else the same snapshot. */
static int locked_disk_work(Host *host, const json_t *parameters, int needs, bool end_first,
                            int (*work)(const void *arguments)) {
        Arguments arguments;
        int r = parse_arguments(parameters, needs, &arguments);
        if (r < 0)
                return r;

        auto_waiter Waiter lock;
        waiter_lock(&lock, &host->locks,
                    needs & NEEDS_MACHINE ? arguments.machine.text : arguments.snapshot.text);
        if (end_first)
                r = end_vmm(host, arguments.machine.text);
        return r < 0 ? r : run_in_child(work, &arguments);
}

static int verb_describe(void *userdata, const json_t *, IpcReply *reply, Fault *) {
        const Host *host = userdata;
        Room room;

        int r = room_measure(&room);
        if (r < 0)
                return r;

        reply->body =
                json_pack("{sI sb sb}", "pool_mib", (json_int_t) (room.size / (int64_t) MIB), "has_kvm",
                          access("/dev/kvm", R_OK | W_OK) >= 0, "has_controllers", host->has_controllers);
        return 0;
}

static int import_work(const void *parameters) {
        const char *name = field_text(parameters, "template"), *digest = field_text(parameters, "digest");

        return name ? pool_import(FORMAT(TEMPLATE_SOURCE "/%s", name), POOL_PATH("templates", digest, ""))
                    : pool_import(KIT_SOURCE, POOL_PATH("kits", digest, ""));
}

static int prune_work(const void *parameters) {
        int r = pool_prune(POOL "/kits", field(parameters, "kits"));
        return r < 0 ? r : pool_prune(POOL "/templates", field(parameters, "templates"));
}

/* Copies the shipped kit, or the named shipped template, into the pool. */
static int verb_import(void *userdata, const json_t *parameters, IpcReply *, Fault *) {
        if (!is_digest(field_text(parameters, "digest")) ||
            (field(parameters, "template") &&
             !text_is_made_of(field_text(parameters, "template"), LETTERS DIGITS "-_", 1, 255)))
                return -EINVAL;

        auto_waiter Waiter lock;
        waiter_lock(&lock, &((Host *) userdata)->locks, "imports");
        return run_in_child(import_work, parameters);
}

/* Removes the kits and templates that are not named. */
static int verb_prune(void *userdata, const json_t *parameters, IpcReply *, Fault *) {
        if (!json_is_array(field(parameters, "kits")) || !json_is_array(field(parameters, "templates")))
                return -EINVAL;

        auto_waiter Waiter lock;
        waiter_lock(&lock, &((Host *) userdata)->locks, "imports");
        return run_in_child(prune_work, parameters);
}

/* Replies with the VMM's pidfd and its console. */
static int verb_launch(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault) {
        Host *host = userdata;
        Arguments arguments;
        int r = parse_arguments(parameters, NEEDS_MACHINE, &arguments);
        if (r < 0)
                return r;

        LaunchSpec spec = {
                .machine = arguments.machine,
                .firecracker = field_is(parameters, "driver", DRIVER_FIRECRACKER),
                .emulated = field_is(parameters, "driver", DRIVER_QEMU),
                .kit = field_text(parameters, "kit"),
                .snapshot = field(parameters, "snapshot") ? arguments.snapshot.text : NULL,
                .template = field_text(parameters, "template"),
                .slots = arguments.slots,
                .vcpu = field_int(parameters, "vcpu"),
                .memory_mib = field_int(parameters, "memory_mib"),
                .disk_mib = field_int(parameters, "disk_mib"),
                .for_base = field_bool(parameters, "for_base"),
                .is_background = field_bool(parameters, "is_background"),
        };
        if (!STR_IN_SET(field_text(parameters, "driver"), DRIVER_FIRECRACKER, DRIVER_QEMU_KVM, DRIVER_QEMU) ||
            !is_digest(spec.kit) ||
            (spec.template && !is_digest(spec.template) && uuid_parse(spec.template, &spec.image) < 0) ||
            !is_within(spec.vcpu, VCPU_MAX) || !is_within(spec.memory_mib, MEMORY_MIB_MAX) ||
            !is_within(spec.disk_mib, DISK_MIB_MAX))
                return -EINVAL;

        auto_waiter Waiter lock;
        waiter_lock(&lock, &host->locks, spec.machine.text);

        /* All of a base's memory will end up in the pool. */
        r = room_require(spec.for_base ? spec.memory_mib * (int64_t) MIB : 0, fault);
        if (r >= 0)
                r = launch_vmm(host, &spec, &reply->fds[0], &reply->fds[1], fault);
        if (r >= 0)
                reply->n_fds = 2;
        return r;
}

/* Replies with the VMM's pidfd and, if "control" is set, a connection to its API. */
static int verb_connect(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault) {
        Host *host = userdata;
        Arguments arguments;
        int r = parse_arguments(parameters, NEEDS_MACHINE, &arguments);
        if (r < 0)
                return r;

        auto_waiter Waiter lock;
        waiter_lock(&lock, &host->locks, arguments.machine.text);
        r = ipc_reply_add_fd(reply, cgroup_open_vmm(host, arguments.machine.text, NULL));
        if (r < 0 || !field_bool(parameters, "control"))
                return r;

        r = holds_require_thawed(host, arguments.machine.text, fault);
        return r < 0 ? r : ipc_reply_add_fd(reply, connect_vmm(host, arguments.machine.text));
}

/* Replies with a socket from which the guest can be dialled. */
static int verb_open_socket(void *userdata, const json_t *parameters, IpcReply *reply, Fault *) {
        Host *host = userdata;
        Arguments arguments;
        int r = parse_arguments(parameters, NEEDS_MACHINE, &arguments);
        if (r < 0)
                return r;

        auto_fd int vmm = cgroup_open_vmm(host, arguments.machine.text, NULL);
        return vmm < 0 ? vmm : ipc_reply_add_fd(reply, network_open_socket(host, vmm));
}

static int verb_list_gateways(void *host, const json_t *parameters, IpcReply *reply, Fault *) {
        reply->body = json_pack("{so}", "gateways", tproxy_list_gateways(host, parameters));
        return reply->body ? 0 : -ENOMEM;
}

/* The guest's next packet starts another. */
static int verb_kill_gateway(void *host, const json_t *parameters, IpcReply *, Fault *) {
        Arguments arguments;
        int r = parse_arguments(parameters, NEEDS_MACHINE, &arguments);
        return r < 0 ? r : cgroup_kill(host, GATEWAY_GROUP(arguments.machine.text));
}

static int verb_set_cpu(void *host, const json_t *parameters, IpcReply *, Fault *) {
        Arguments arguments;
        int64_t vcpu = field_int(parameters, "vcpu");

        if (parse_arguments(parameters, NEEDS_MACHINE, &arguments) < 0 || !is_within(vcpu, VCPU_MAX))
                return -EINVAL;
        return cgroup_set_cpu(host, arguments.machine.text, vcpu, field_bool(parameters, "is_background"));
}

/* Fails if the machine's VM is frozen, or without a machine if the pool is low. */
static int verb_check_room(void *host, const json_t *parameters, IpcReply *, Fault *fault) {
        Uuid machine;

        if (!field(parameters, "machine"))
                return room_require(0, fault);

        int r = uuid_parse(field_text(parameters, "machine"), &machine);
        return r < 0 ? r : holds_require_thawed(host, machine.text, fault);
}

/* Replies with a descriptor, which the caller closes to end the claim. */
static int verb_claim_room(void *host, const json_t *parameters, IpcReply *reply, Fault *fault) {
        ClaimRequest request = { .is_promised = field_bool(parameters, "is_promised"),
                                 .may_use_reserve = field_bool(parameters, "may_use_reserve") };

        if (uuid_parse(field_text(parameters, "machine"), &request.machine) < 0 ||
            !is_within(field_int(parameters, "mib"), 2 * (int64_t) MEMORY_MIB_MAX))
                return -EINVAL;

        request.bytes = field_int(parameters, "mib") * (int64_t) MIB;
        return ipc_reply_add_fd(reply, holds_claim(host, &request, fault));
}

static int begin_save_work(const void *userdata) {
        const Arguments *arguments = userdata;

        return pool_begin_save(arguments->machine.text,
                               field(arguments->all, "snapshot") ? arguments->snapshot.text : NULL);
}

/* Replies whether the VMM must save all of its memory, and not only what changed. */
static int verb_prepare_save(void *userdata, const json_t *parameters, IpcReply *reply, Fault *) {
        Host *host = userdata;
        Arguments arguments;
        int r = parse_arguments(parameters, NEEDS_MACHINE, &arguments);
        if (r < 0)
                return r;

        auto_waiter Waiter lock;
        waiter_lock(&lock, &host->locks, arguments.machine.text);
        reply->body = json_pack("{sb}", "is_full", pool_has_unfinished_save(arguments.machine.text));
        return reply->body ? run_in_child(begin_save_work, &arguments) : -ENOMEM;
}

static int discard_save_work(const void *arguments) {
        return pool_discard_save(((const Arguments *) arguments)->machine.text);
}

static int verb_discard_save(void *host, const json_t *parameters, IpcReply *, Fault *) {
        return locked_disk_work(host, parameters, NEEDS_MACHINE, false, discard_save_work);
}

static int seal_work(const void *userdata) {
        const Arguments *arguments = userdata;
        if (field(arguments->all, "drive"))
                return pool_seal_drive(DRIVE_PATH(arguments->machine.text, &arguments->slots,
                                                  (size_t) field_int(arguments->all, "drive")),
                                       arguments->snapshot.text);
        return pool_seal(arguments->machine.text, &arguments->slots, arguments->snapshot.text,
                         !field_bool(arguments->all, "is_stopped"));
}

static int verb_seal(void *host, const json_t *parameters, IpcReply *, Fault *) {
        return locked_disk_work(host, parameters, NEEDS_MACHINE | NEEDS_SNAPSHOT, false, seal_work);
}

static int flush_work(const void *arguments) {
        return pool_flush_machine(((const Arguments *) arguments)->machine.text);
}

/* Ends the VM, and keeps the disk. */
static int verb_kill(void *host, const json_t *parameters, IpcReply *, Fault *) {
        return locked_disk_work(host, parameters, NEEDS_MACHINE, true, flush_work);
}

static int reset_disk_work(const void *userdata) {
        const Arguments *arguments = userdata;
        return pool_reset_disk(arguments->machine.text, &arguments->slots, arguments->snapshot.text);
}

/* Ends the VM, and gives the machine a snapshot's disk and volumes in place of its own. */
static int verb_reset_disk(void *host, const json_t *parameters, IpcReply *, Fault *) {
        return locked_disk_work(host, parameters, NEEDS_MACHINE | NEEDS_SNAPSHOT, true, reset_disk_work);
}

static int remove_machine_work(const void *arguments) {
        return pool_remove(POOL_PATH("machines", ((const Arguments *) arguments)->machine.text, ""));
}

static int verb_remove_machine(void *host, const json_t *parameters, IpcReply *, Fault *) {
        return locked_disk_work(host, parameters, NEEDS_MACHINE, true, remove_machine_work);
}

static int remove_snapshot_work(const void *arguments) {
        return pool_remove(POOL_PATH("snapshots", ((const Arguments *) arguments)->snapshot.text, ""));
}

static int verb_remove_snapshot(void *host, const json_t *parameters, IpcReply *, Fault *) {
        return locked_disk_work(host, parameters, NEEDS_SNAPSHOT, false, remove_snapshot_work);
}

static int punch_work(const void *userdata) {
        const Arguments *arguments = userdata;

        return pool_punch(DRIVE_PATH(arguments->machine.text, &arguments->slots,
                                     (size_t) field_int(arguments->all, "drive")),
                          field(arguments->all, "extents"));
}

/* The VM must be paused. Resuming it takes the machine's lock, and so waits for this. */
static int verb_punch(void *host, const json_t *parameters, IpcReply *, Fault *) {
        return locked_disk_work(host, parameters, NEEDS_MACHINE, false, punch_work);
}

static int grow_work(const void *userdata) {
        const Arguments *arguments = userdata;

        int64_t size_mib = field_int(arguments->all, "size_mib");

        int r = pool_grow(DRIVE_PATH(arguments->machine.text, &arguments->slots,
                                     (size_t) field_int(arguments->all, "drive")),
                          size_mib);
        return r < 0 ? r : jail_raise_file_size(arguments->vmm, size_mib);
}

/* Grows a drive of a VM that runs, and the bound on the files that its VMM may write. */
static int verb_grow(void *userdata, const json_t *parameters, IpcReply *, Fault *) {
        Host *host = userdata;
        Arguments arguments;

        if (parse_arguments(parameters, NEEDS_MACHINE, &arguments) < 0 ||
            !is_within(field_int(parameters, "size_mib"), DISK_MIB_MAX))
                return -EINVAL;

        auto_waiter Waiter lock;
        waiter_lock(&lock, &host->locks, arguments.machine.text);

        auto_fd int vmm = cgroup_open_vmm(host, arguments.machine.text, &arguments.vmm);
        return vmm < 0 ? vmm : run_in_child(grow_work, &arguments);
}

static int make_volume_work(const void *parameters) {
        return pool_make_volume(field_text(parameters, "id"), field_int(parameters, "size_mib"));
}

static int remove_stored_work(const void *parameters) {
        return pool_remove(
                FORMAT(POOL "/%s/%s", field_text(parameters, "area"), field_text(parameters, "id")));
}

static int work_on_stored(Host *host, const json_t *parameters, int (*work)(const void *parameters)) {
        Uuid id;

        if (uuid_parse(field_text(parameters, "id"), &id) < 0)
                return -EINVAL;

        auto_waiter Waiter lock;
        waiter_lock(&lock, &host->locks, id.text);
        return run_in_child(work, parameters);
}

static int verb_make_volume(void *host, const json_t *parameters, IpcReply *, Fault *fault) {
        int r = is_within(field_int(parameters, "size_mib"), DISK_MIB_MAX) ? room_require(0, fault) : -EINVAL;

        return r < 0 ? r : work_on_stored(host, parameters, make_volume_work);
}

/* Removes a volume or a blob. */
static int verb_remove_stored(void *host, const json_t *parameters, IpcReply *, Fault *) {
        return STR_IN_SET(field_text(parameters, "area"), "volumes", "blobs")
                       ? work_on_stored(host, parameters, remove_stored_work)
                       : -EINVAL;
}

static int open_blob(const json_t *parameters, bool writes, IpcReply *reply) {
        Uuid id;

        return uuid_parse(field_text(parameters, "id"), &id) < 0
                       ? -EINVAL
                       : ipc_reply_add_fd(reply, blob_open(&id, writes));
}

static int verb_write_blob(void *, const json_t *parameters, IpcReply *reply, Fault *fault) {
        int r = room_require(0, fault);

        return r < 0 ? r : open_blob(parameters, true, reply);
}

static int verb_read_blob(void *, const json_t *parameters, IpcReply *reply, Fault *) {
        return open_blob(parameters, false, reply);
}

#define WORKER "space-worker"
#define BUILDER "space-builder"
#define API "space-api"
#define EGRESS "space-egress"
#define LINK "space-link"
#define STORE "space-store"

const IpcMethod host_verbs[] = {
        { HOSTD_METHOD("Describe"), verb_describe, { WORKER } },
        { HOSTD_METHOD("Import"), verb_import, { WORKER } },
        { HOSTD_METHOD("Prune"), verb_prune, { WORKER } },
        { HOSTD_METHOD("Launch"), verb_launch, { WORKER } },
        { HOSTD_METHOD("Connect"), verb_connect, { WORKER } },
        { HOSTD_METHOD("OpenSocket"), verb_open_socket, { WORKER, API, BUILDER, LINK } },
        { HOSTD_METHOD("ListGateways"), verb_list_gateways, { EGRESS } },
        { HOSTD_METHOD("KillGateway"), verb_kill_gateway, { EGRESS } },
        { HOSTD_METHOD("SetCpu"), verb_set_cpu, { WORKER } },
        { HOSTD_METHOD("WatchPool"), verb_watch_pool, { WORKER } },
        { HOSTD_METHOD("CheckRoom"), verb_check_room, { WORKER } },
        { HOSTD_METHOD("ClaimRoom"), verb_claim_room, { WORKER } },
        { HOSTD_METHOD("PrepareSave"), verb_prepare_save, { WORKER } },
        { HOSTD_METHOD("DiscardSave"), verb_discard_save, { WORKER } },
        { HOSTD_METHOD("Seal"), verb_seal, { WORKER } },
        { HOSTD_METHOD("Kill"), verb_kill, { WORKER } },
        { HOSTD_METHOD("ResetDisk"), verb_reset_disk, { WORKER } },
        { HOSTD_METHOD("RemoveMachine"), verb_remove_machine, { WORKER } },
        { HOSTD_METHOD("RemoveSnapshot"), verb_remove_snapshot, { WORKER } },
        { HOSTD_METHOD("Punch"), verb_punch, { WORKER } },
        { HOSTD_METHOD("Grow"), verb_grow, { WORKER } },
        { HOSTD_METHOD("MakeVolume"), verb_make_volume, { WORKER } },
        { HOSTD_METHOD("RemoveStored"), verb_remove_stored, { WORKER } },
        { HOSTD_METHOD("WriteBlob"), verb_write_blob, { API } },
        { HOSTD_METHOD("ReadBlob"), verb_read_blob, { BUILDER, LINK } },
        { HOSTD_METHOD("Find"), verb_find, { WORKER } },
        { HOSTD_METHOD("ReadParcel"), verb_read_parcel, { STORE } },
        { HOSTD_METHOD("WriteParcel"), verb_write_parcel, { STORE } },
        { HOSTD_METHOD("CopyVolume"), verb_copy_volume, { WORKER } },
        { HOSTD_METHOD("Sweep"), verb_sweep, { WORKER } },
        {},
};
