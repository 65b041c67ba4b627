/* vm.c: the verbs that start, reach, limit and end a machine's VM and its gateway. */
#include "hostd/isolation/cgroup.h"
#include "hostd/network/network.h"
#include "hostd/pool/holds.h"
#include "hostd/pool/pool.h"
#include "hostd/verbs/verbs.h"
#include "hostd/vmm/launch.h"
#include "hostd/vmm/usage.h"
#include "lib/host/jail.h"

static int parse_write_limits(const json_t *parameters, WriteLimits *ret) {
        *ret = (WriteLimits) { field_int(parameters, "write_mibps"), field_int(parameters, "write_iops") };
        return (uint64_t) ret->mibps <= INT32_MAX && (uint64_t) ret->iops <= INT32_MAX ? 0 : -EINVAL;
}

/* Replies with the VMM's pidfd and its console. */
int verb_launch(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault) {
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
            (field(parameters, "base") && uuid_parse(field_text(parameters, "base"), &spec.base) < 0) ||
            (spec.template && !is_digest(spec.template) && uuid_parse(spec.template, &spec.image) < 0) ||
            !is_within(spec.vcpu, VCPU_MAX) || !is_within(spec.memory_mib, MEMORY_MIB_MAX) ||
            !is_within(spec.disk_mib, DISK_MIB_MAX) || parse_write_limits(parameters, &spec.write_limits) < 0)
                return -EINVAL;

        auto_waiter Waiter lock;
        waiter_lock(&lock, &host->locks, spec.machine.text);

        /* A base snapshot will put all of the VM's memory into the pool. */
        r = room_require(spec.for_base ? spec.memory_mib * (int64_t) MIB : 0, fault);
        if (r >= 0)
                r = launch_vmm(host, &spec, &reply->fds[0], &reply->fds[1], fault);
        if (r >= 0)
                reply->n_fds = 2;
        return r;
}

/* Replies with the VMM's pidfd and, if "control" is set, a connection to its API. */
int verb_connect(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault) {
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
int verb_open_socket(void *userdata, const json_t *parameters, IpcReply *reply, Fault *) {
        Host *host = userdata;
        Arguments arguments;
        int r = parse_arguments(parameters, NEEDS_MACHINE, &arguments);
        if (r < 0)
                return r;

        auto_fd int vmm = cgroup_open_vmm(host, arguments.machine.text, NULL);
        return vmm < 0 ? vmm : ipc_reply_add_fd(reply, network_open_socket(host, vmm));
}

int verb_list_gateways(void *host, const json_t *parameters, IpcReply *reply, Fault *) {
        reply->body = json_pack("{so}", "gateways", tproxy_list_gateways(host, parameters));
        return reply->body ? 0 : -ENOMEM;
}

/* Ending a gateway is safe, because the guest's next packet starts another. */
int verb_kill_gateway(void *host, const json_t *parameters, IpcReply *, Fault *) {
        Arguments arguments;
        int r = parse_arguments(parameters, NEEDS_MACHINE, &arguments);
        return r < 0 ? r : cgroup_kill(host, GATEWAY_GROUP(arguments.machine.text));
}

int verb_set_cpu(void *host, const json_t *parameters, IpcReply *, Fault *) {
        Arguments arguments;
        int64_t vcpu = field_int(parameters, "vcpu");

        if (parse_arguments(parameters, NEEDS_MACHINE, &arguments) < 0 || !is_within(vcpu, VCPU_MAX))
                return -EINVAL;
        return cgroup_set_cpu(host, arguments.machine.text, vcpu, field_bool(parameters, "is_background"));
}

int verb_limit_writes(void *host, const json_t *parameters, IpcReply *, Fault *) {
        Arguments arguments;
        WriteLimits limits;

        if (parse_arguments(parameters, NEEDS_MACHINE, &arguments) < 0 ||
            parse_write_limits(parameters, &limits) < 0)
                return -EINVAL;
        return cgroup_limit_writes(host, arguments.machine.text, limits);
}

int verb_measure_vmm(void *host, const json_t *parameters, IpcReply *reply, Fault *) {
        Arguments arguments;
        VmmUsage usage;

        int r = parse_arguments(parameters, NEEDS_MACHINE, &arguments);
        if (r >= 0)
                r = vmm_measure(host, arguments.machine.text, &usage);
        if (r < 0)
                return r;

        reply->body = json_pack("{sI sI sb}", "io_bytes", (json_int_t) usage.io_bytes, "resident_mib",
                                (json_int_t) usage.resident_mib, "waits_for_disk", usage.waits_for_disk);
        return reply->body ? 0 : -ENOMEM;
}

static int flush_work(const void *arguments) {
        return pool_flush_machine(((const Arguments *) arguments)->machine.text);
}

/* Ends the VM, and keeps the disk. */
int verb_kill(void *host, const json_t *parameters, IpcReply *, Fault *) {
        return locked_disk_work(host, parameters, NEEDS_MACHINE, true, flush_work);
}

static int remove_machine_work(const void *arguments) {
        return pool_remove(POOL_PATH("machines", ((const Arguments *) arguments)->machine.text, ""));
}

int verb_remove_machine(void *host, const json_t *parameters, IpcReply *, Fault *) {
        return locked_disk_work(host, parameters, NEEDS_MACHINE, true, remove_machine_work);
}
