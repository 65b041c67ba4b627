/* hardware.c: checks the machine's virtualization, memory, network, disk and TPM, and says how to mend
 * each. */
#include "lib/node/hardware.h"

#include <cpuid.h>

#include "lib/host/jail.h"
#include "lib/node/blockdev.h"
#include "lib/node/disk.h"
#include "lib/node/network.h"

#define MEMORY_MIN_MIB 1800 /* What is left of 2 GiB. */
#define SECURE_BOOT "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
#define CPUID_SVM (1U << 2)
#define CPUID_VMX (1U << 5)
#define CPUID_HYPERVISOR (1U << 31)

static json_t *finding(const char *name, const char *verdict, const char *message) {
        return json_pack("{ss ss ss}", "name", name, "verdict", verdict, "message", message);
}

static json_t *check_virtualization(void) {
        unsigned a = 0, b = 0, basic = 0, extended = 0, d = 0;

        __get_cpuid(1, &a, &b, &basic, &d);
        __get_cpuid(0x80000001, &a, &b, &extended, &d);

        /* The device's node exists before any driver is behind it. */
        if (file_exists("/sys/class/misc/kvm"))
                return file_exists(KIT_SOURCE "/firecracker")
                               ? finding("virtualization", "ok", "Hardware virtualization (KVM) works.")
                               : finding("virtualization", "note",
                                         "KVM works, but this image has no Firecracker: sandboxes run on QEMU.");
        if ((basic & CPUID_HYPERVISOR) && !(basic & CPUID_VMX) && !(extended & CPUID_SVM))
                return finding(
                        "virtualization", "problem",
                        "This is a virtual machine without nested virtualization. Turn that on in its hypervisor.");
        return finding(
                "virtualization", "problem",
                "Virtualization is off in the firmware. Turn on Intel VT-x or AMD SVM in its set-up, and power-cycle.");
}

static json_t *check_memory(void) {
        double mib = (double) sysconf(_SC_PHYS_PAGES) * (double) sysconf(_SC_PAGESIZE) / MIB;
        const char *size =
                FORMAT("%ld CPUs and %.1f GiB of memory", sysconf(_SC_NPROCESSORS_ONLN), mib / 1024);

        return mib >= MEMORY_MIN_MIB ? finding("memory", "ok", FORMAT("%s.", size))
                                     : finding("memory", "problem", FORMAT("%s; a node needs 2 GiB.", size));
}

static json_t *check_disk(void) {
        Name disk = system_disk(), min = size_in_words(SYSTEM_DISK_MIN);
        int64_t bytes = disk_size(disk.text);
        Name size = size_in_words(bytes);

        /* A mirrored node runs on when this disk is gone, and has a warning of its own for that. */
        if (bytes <= 0)
                return NULL;
        return bytes >= SYSTEM_DISK_MIN
                       ? finding("disk", "ok", FORMAT("The system disk, %s, has %s.", disk.text, size.text))
                       : finding("disk", "problem",
                                 FORMAT("The system disk, %s, has %s; a node needs %s.", disk.text, size.text,
                                        min.text));
}

static json_t *check_network(void) {
        auto_json json_t *cards = network_cards();
        size_t linked = 0;

        for_each_item(card, cards)
                linked += field_bool(card, "link");
        if (json_array_size(cards) == 0)
                return finding("network", "problem",
                               "No network card was found. This image may have no driver for it.");
        return linked == 0 ? finding("network", "problem", "No network card has a link. Check the cables.")
                           : finding("network", "ok",
                                     FORMAT("Network cards with a link: %zu of %zu.", linked,
                                            json_array_size(cards)));
}

static json_t *check_boot_security(void) {
        char variable[6] = {};

        (void) file_read(AT_FDCWD, SECURE_BOOT, variable, sizeof(variable));
        bool is_secure = variable[4] == 1;
        return finding(
                "tpm", is_secure && tpm_exists() ? "ok" : "note",
                FORMAT("%s Secure Boot is %s.",
                       tpm_exists() ? "There is a TPM 2.0." : "There is no TPM 2.0, so no disk encryption.",
                       is_secure ? "on" : "off"));
}

json_t *hardware_check(void) {
        return json_pack("[oooo*o]", check_virtualization(), check_memory(), check_network(),
                         node_is_installer() ? NULL : check_disk(), check_boot_security());
}
