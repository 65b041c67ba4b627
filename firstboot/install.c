/* install.c: copies the system's partitions to another disk, and makes the firmware boot from that. */
#include "firstboot/install.h"

#include <inttypes.h>
#include <sys/mount.h>

#include "lib/base/version.h"
#include "lib/node/disk.h"
#include "lib/node/esp.h"
#include "lib/settings/values.h"

#define TARGET RUNTIME "/target-esp"

static const json_t *smallest_disk(const json_t *disks, Fault *fault) {
        const json_t *found = NULL;
        Name min = size_in_words(SYSTEM_DISK_MIN);

        for_each_item(disk, disks)
                if (!field_bool(disk, "system") && !field_bool(disk, "removable") &&
                    field_int(disk, "size_bytes") >= SYSTEM_DISK_MIN &&
                    (!found || field_int(disk, "size_bytes") < field_int(found, "size_bytes") ||
                     (field_int(disk, "size_bytes") == field_int(found, "size_bytes") &&
                      field_is(disk, "contents", HOLDS_A_NODE))))
                        found = disk;
        if (!found)
                (void) fail_field(fault, FAULT_INVALID, "install_disk",
                                  "install_disk: this machine has no fixed disk of %s or more", min.text);
        return found;
}

int install_check(json_t *settings, Fault *fault) {
        const char *wanted = field_text(settings, "install_disk");
        auto_json json_t *disks = NULL;

        if (!wanted)
                return node_is_installer()
                               ? fail_field(
                                         fault, FAULT_INVALID, "install_disk",
                                         "install_disk is missing: a machine that boots from the network must be told which disk to use")
                               : 0;

        int r = disks_list(&disks, fault);
        if (r < 0)
                return r;

        const json_t *disk = strcasecmp(wanted, "smallest") == 0
                                     ? smallest_disk(disks, fault)
                                     : disk_find(disks, wanted, "install_disk", fault);
        if (!disk)
                return FAULTED;
        if (field_bool(disk, "system"))
                return json_object_del(settings, "install_disk");
        if (json_object_set(settings, "install_disk", field(disk, "name")) < 0)
                return -ENOMEM;

        /* A disk that holds a node needs reinstall, and not only erase. Otherwise a machine that boots from
         * the network first would lose its data at every boot. */
        bool holds_node = field_is(disk, "contents", HOLDS_A_NODE);
        if (holds_node && !field_bool(settings, "reinstall")) {
                (void) fail_field(
                        fault, FAULT_CONFLICT, "install_disk",
                        "install_disk: %s holds a SPACE node, and is overwritten only with reinstall = yes",
                        field_text(disk, "name"));
                return -EEXIST;
        }
        return disk_require_usable(disk, SYSTEM_DISK_MIN, holds_node || field_bool(settings, "erase"),
                                   "install_disk", fault);
}

/* Copies the partition table. The slot's UUIDs are kept, because they are its root hash, by which the initrd
 * finds it. The real labels are set last, so that a copy which was cut short does not pass for a node. */
static int copy_table(const char *target, Fault *fault) {
        Name source = system_disk();
        auto_buffer Buffer script = {};
        auto_json json_t *table = NULL;

        int r = disk_read_table(source.text, &table, fault);
        for (int number = PARTITION_ESP; r >= 0 && number <= PARTITION_ROOT_A; number++) {
                const json_t *partition = partition_numbered(table, number);
                int64_t mib = field_int(partition, "size_bytes") / (int64_t) MIB;

                r = number == PARTITION_ESP
                            ? buffer_printf(&script,
                                            "type=" ESP_TYPE ", name=" ESP_LABEL ", size=%" PRId64 "MiB\n",
                                            mib)
                            : buffer_printf(
                                      &script, "type=%s, uuid=%s, name=installing, size=%" PRId64 "MiB\n",
                                      field_text(partition, "type"), field_text(partition, "uuid"), mib);
        }
        return r < 0 ? r : disk_format(target, buffer_data(&script), fault);
}

static int write_esp(const char *target, const json_t *settings, Fault *fault) {
        auto_json json_t *handed_on = json_deep_copy(settings), *disks = NULL;

        /* Kernel names may differ at the next boot, and serial numbers do not. */
        int r = disks_list(&disks, fault);
        json_object_del(handed_on, "install_disk");
        for_each_item(name, field(handed_on, "pool_disks")) {
                const json_t *disk = disk_find(disks, json_string_value(name), "pool_disks", fault);
                const char *serial = field_text(disk, "serial");

                if (streq(json_string_value(name), target))
                        json_string_set(name, "system");
                else if (serial && !complain_disk(serial) &&
                         disk_find(disks, serial, "pool_disks", &(Fault) {}) == disk)
                        json_string_set(name, serial);
        }

        if (r >= 0)
                r = esp_format(target, TARGET, fault);
        if (r < 0)
                return r;

        r = RUN(fault, "cp", "--recursive", ESP "/EFI", ESP "/loader", TARGET);
        (void) unlink(TARGET "/loader/random-seed");
        if (r >= 0)
                r = file_replace_json(TARGET "/space-node.conf", handed_on);
        return umount(TARGET) < 0 && r >= 0 ? negative_errno() : r;
}

int install_write(const json_t *settings, Fault *fault) {
        const char *target = field_text(settings, "install_disk");
        Name source = system_disk();
        auto_json json_t *partitions = partitions_list(source.text, NULL);

        if (json_array_size(partitions) != PARTITION_ROOT_A)
                return fail(fault, FAULT_PRECONDITION,
                            "only a freshly flashed disk can install itself on another");

        node_notice(FORMAT("Installing on %s.", target));
        int r = copy_table(target, fault);
        for (int number = PARTITION_VERITY_A; r >= 0 && number <= PARTITION_ROOT_A; number++) {
                Name from = partition_path(source.text, number), to = partition_path(target, number);
                r = partition_copy(from.text, to.text, fault);
        }
        if (r >= 0)
                r = write_esp(target, settings, fault);
        for (int number = PARTITION_VERITY_A; r >= 0 && number <= PARTITION_ROOT_A; number++)
                r = partition_relabel(target, number, FORMAT("space-node_%s", release_version()), fault);
        node_notice(NULL);
        return fault_explain(fault, r, FORMAT("install on %s", target));
}

int install_boot(const char *disk, Fault *fault) {
        char order[8] = {};

        esp_add_boot_entry(disk, BOOT_ENTRY);

        /* Some firmware puts the network first again, but all honour BootNext. */
        if (file_read(AT_FDCWD, "/sys/firmware/efi/efivars/BootOrder-8be4df61-93ca-11d2-aa0d-00e098032b8c",
                      order, sizeof(order)) >= 0)
                (void) ATTEMPT("efibootmgr", "--quiet", "--bootnext",
                               FORMAT("%02X%02X", (uint8_t) order[5], (uint8_t) order[4]));

        node_notice(FORMAT("Restarting from %s.", disk));
        return RUN(fault, "systemctl", "reboot");
}
