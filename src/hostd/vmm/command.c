/* command.c: the command lines of Firecracker's jailer and of QEMU. */
#include "hostd/vmm/jail.h"

#include <inttypes.h>

#include "hostd/pool/pool.h"
#include "lib/agent/protocol.h"
#include "lib/host/jail.h"

static int execute(const char *const *arguments) {
        execve(arguments[0], (char *const *) arguments, (char *const[]) { NULL });
        return negative_errno();
}

int exec_jailer(const LaunchSpec *spec, const char *jail_base) {
        const char *uid = FORMAT("%u", spec->uid);

        /* The cgroup and the namespaces exist already, so the jailer does not fork, and the daemon's pidfd
         * stays valid. */
        /* clang-format off */
        return execute((const char *[]) {
                POOL_PATH("kits", spec->kit, "/jailer"),
                "--id", spec->machine.text,
                "--exec-file", POOL_PATH("kits", spec->kit, "/firecracker"),
                "--uid", uid,
                "--gid", uid,
                "--chroot-base-dir", jail_base,
                "--cgroup-version", "2",
                "--",
                "--api-sock", JAIL_CONTROL_SOCKET,
                /* Its warnings about each absent port that a kernel probes would bury the guest's own lines. */
                "--level", "Error",
                NULL,
        });
        /* clang-format on */
}

int exec_qemu(const LaunchSpec *spec) {
        /* A base keeps its memory in a file, which its clones map privately and so share. */
        const char *memory = "memory-backend-ram";
        if (spec->for_base)
                memory = "memory-backend-file,mem-path=" JAIL_SAVED_MEMORY ",share=on";
        else if (spec->has_memory_file)
                memory = "memory-backend-file,mem-path=" JAIL_MEMORY ",share=off,readonly=on,rom=off";

        /* clang-format off */
        const char *arguments[80] = {
                "/usr/bin/qemu-system-x86_64",
                "-name", spec->machine.text,
                "-nodefaults", "-no-user-config", "-no-reboot", "-S",
                "-display", "none",
                "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
                "-machine", "microvm,acpi=on,rtc=on,memory-backend=ram",
                "-accel", spec->emulated ? "tcg,tb-size=128" : "kvm",
                /* Current Python wheels need x86-64-v2. Emulated AVX would only slow libc down. */
                "-cpu", spec->emulated ? "Westmere-v1,+rdrand" : "host",
                "-smp", FORMAT("%" PRId64, spec->vcpu),
                "-object", FORMAT("%s,id=ram,size=%" PRId64 "M", memory, spec->memory_mib),
                "-chardev", FORMAT("socket,id=control,fd=%d,server=on,wait=off", QEMU_CONTROL_FD),
                "-mon", "chardev=control,mode=control",
                "-chardev", "stdio,id=console,signal=off",
                "-serial", "chardev:console",
                "-blockdev", ("driver=file,node-name=disk,locking=off,discard=unmap,filename=" JAIL_DISK),
                "-device", "virtio-blk-device,drive=disk,werror=report",
                "-blockdev", ("driver=file,node-name=modules,locking=off,read-only=on,filename=" JAIL_MODULES),
                "-device", "virtio-blk-device,drive=modules",
                "-netdev", FORMAT("tap,id=net,fd=%d", QEMU_TAP_FD),
                "-device", ("virtio-net-device,netdev=net,guest_announce=off,mac=" GUEST_MAC),
        };
        const char *const restore[] = { "-incoming", "defer", NULL };
        /* The guest is told the rate of its clock. It cannot measure that while the host preempts it, and
         * would hang as it boots. */
        uint64_t tsc_khz = spec->snapshot ? 0 : tsc_measure_khz();
        const char *const boot[] = {
                "-kernel", JAIL_KERNEL,
                "-initrd", JAIL_INITRAMFS,
                "-append", FORMAT(KERNEL_ARGUMENTS " reboot=t tsc_early_khz=%" PRIu64, tsc_khz),
                NULL,
        };
        /* clang-format on */

        size_t count = 0;
        while (arguments[count])
                count++;
        char drives[VOLUMES_MAX][2][128];
        for (size_t i = 0; i < spec->slots.count; i++) {
                arguments[count++] = "-blockdev";
                arguments[count++] = text_set(
                        drives[i][0],
                        "driver=file,node-name=volume%zu,locking=off,discard=unmap,filename=" JAIL_VOLUME, i,
                        i);
                arguments[count++] = "-device";
                arguments[count++] =
                        text_set(drives[i][1], "virtio-blk-device,drive=volume%zu,werror=report", i);
        }
        for (const char *const *more = spec->snapshot ? restore : boot; *more; more++)
                arguments[count++] = *more;
        return execute(arguments);
}
