/* jail.h: what space-hostd and space-worker agree on: where the release's kit and templates lie, and what a
 * jailed VMM sees. */
#pragma once

#define KIT_SOURCE "/usr/lib/space/kit"
#define TEMPLATE_SOURCE "/usr/lib/space/templates"

/* The cgroups of a machine's VMM and gateway, and where they are. */
#define VM_CGROUPS "/sys/fs/cgroup/system.slice/space-vms.service"
#define VMM_GROUP_PREFIX "vm-"
#define VMM_GROUP(machine) FORMAT(VMM_GROUP_PREFIX "%s", (machine))
#define GATEWAY_GROUP(machine) FORMAT("gateway-%s", (machine))

/* Inside the jail. */
#define JAIL_DISK "/disk.img"
#define JAIL_MODULES "/modules.img"
#define JAIL_KERNEL "/vmlinux"
#define JAIL_INITRAMFS "/initramfs"
#define JAIL_MEMORY "/memory"
#define JAIL_BASE_MEMORY "/base-memory"
#define JAIL_VMSTATE "/vmstate"
#define JAIL_SAVED_MEMORY "/saved-memory"
#define JAIL_SAVED_VMSTATE "/saved-vmstate"
#define JAIL_VOLUME "/volume%zu.img"
#define JAIL_TAP "tap0"

#define DRIVER_FIRECRACKER "firecracker"
#define DRIVER_QEMU_KVM "qemu-kvm"
#define DRIVER_QEMU "qemu" /* Emulated. */

/* A panic or a reboot ends the VMM. The rest skips probes and self-tests that only cost time in a microVM. */
#define KERNEL_ARGUMENTS                                                                                     \
        "console=ttyS0 quiet loglevel=3 panic=-1 pci=off i8042.noaux i8042.nomux i8042.nopnp i8042.dumbkbd " \
        "cryptomgr.notests no_timer_check tsc=reliable nowatchdog audit=0"

#define VCPU_MAX 32
#define MEMORY_MIB_MAX (4 << 20)
#define DISK_MIB_MAX (8 << 20)
#define BLOB_SIZE_MAX (64 * GIB)
#define CPU_PERIOD_USEC 100000

/* The start of what the VMM and the guest's console print is kept, up to this size. */
#define CONSOLE_SIZE (64 * KIB)

/* Why a VM does not answer while space-hostd holds it, in words for its owner. */
#define HELD_REASON "storage_full"
#define HELD_MESSAGE                                                                                         \
        "the sandbox is held because the node's storage is full; it has lost nothing, "                      \
        "and goes on by itself when there is room"
