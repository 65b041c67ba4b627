/* mirror_system.c: keeps the second system disk able to boot, and the running system able to lose the first.
 *
 * The copy compares before it writes, so it costs little when nothing has changed, and any run completes one
 * that was cut short. A slot's partitions have the same UUIDs on both disks, since those are the root's hash.
 * The initrd tells the disks apart by their ESPs. */
#include <glob.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/mount.h>

#include "lib/base/cmdline.h"
#include "lib/base/log.h"
#include "lib/base/uuid.h"
#include "lib/node/disk.h"
#include "lib/node/esp.h"
#include "lib/node/mirror.h"

#define OTHER_ESP RUNTIME "/other-esp"
#define COPIED_FLAG RUNTIME "/system-copied"

/* What both ESPs hold. The boot loader is last, so that the firmware passes over a disk that is not whole. */
#define ESP_FILES                                                                                            \
        "/{machine-id,factory-reset,loader/loader.conf,loader/keys/*/*,EFI/Linux/*.efi,EFI/BOOT/*.EFI}"

#define HASH_HALF 32 /* Hex digits. */

int system_lock(void) {
        auto_fd int fd = checked(open(RUNTIME "/system.lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600));
        return fd < 0 ? fd : flock(fd, LOCK_EX) < 0 ? negative_errno() : TAKE_FD(fd);
}

static bool is_bootable(const char *esp) {
        auto_cleanup(globfree) glob_t boot_files = {};

        return file_exists(FORMAT("%s" ESP_BOOT_LOADER, esp)) &&
               glob(FORMAT("%s/EFI/Linux/*.efi", esp), 0, NULL, &boot_files) == 0;
}

/* A run that was killed may have left the directory mounted. */
static int mount_other_esp(const char *disk) {
        (void) umount(OTHER_ESP);
        return esp_mount(disk, OTHER_ESP);
}

static void fail_over(void) {
        auto_json json_t *members = mirror_members();
        Name own = system_disk();

        if (partition_on(members, own.text))
                return;

        for_each_item(member, members) {
                const char *disk = field_text(member, "disk");
                if (mount_other_esp(disk) < 0)
                        continue;

                bool can_boot = is_bootable(OTHER_ESP);
                (void) umount(OTHER_ESP);
                if (!can_boot)
                        continue;

                log_warning("The system disk %s is out of use, and %s takes its place", own.text, disk);
                (void) umount2(ESP, MNT_DETACH);
                if (esp_mount(disk, ESP) >= 0 && file_replace(SYSTEM_DISK_FILE, disk, 0644, 0) >= 0)
                        return;
        }
}

void system_fail_over(void) {
        Name own = system_disk();
        if (!mirror_is_running() || mirror_has_disk(own.text))
                return;

        auto_fd __attribute__((unused)) int lock = system_lock();
        fail_over();
}

static int remove_extra_files(Fault *fault) {
        auto_cleanup(globfree) glob_t files = {};
        int r = 0;

        (void) glob(OTHER_ESP ESP_FILES, GLOB_BRACE, NULL, &files);
        for (size_t i = 0; r >= 0 && i < files.gl_pathc; i++)
                if (!file_exists(FORMAT(ESP "%s", startswith(files.gl_pathv[i], OTHER_ESP))))
                        r = file_remove(files.gl_pathv[i]);
        return fault_explain(fault, r, "remove a boot file");
}

static int copy_files(Fault *fault) {
        auto_cleanup(globfree) glob_t files = {};
        int r = 0;

        (void) glob(ESP ESP_FILES, GLOB_BRACE, NULL, &files);
        for (size_t i = 0; r >= 0 && i < files.gl_pathc; i++)
                r = esp_install(files.gl_pathv[i], OTHER_ESP, startswith(files.gl_pathv[i], ESP), fault);
        return r;
}

/* Both are entries of disk_read_table(). The label and the UUID are set last, and so vouch for the data. */
static int copy_slot_partition(const json_t *from, const char *disk, const json_t *to, Fault *fault) {
        const char *label = field_text_or(from, "name", EMPTY_SLOT_LABEL), *uuid = field_text(from, "uuid");
        int number = (int) field_int(to, "number");

        if (!from || !to)
                return fail(fault, FAULT_RUNTIME, "a system disk lacks one of its slots");
        if (field_is(to, "name", label) && (streq(label, EMPTY_SLOT_LABEL) || field_is(to, "uuid", uuid)))
                return 0;
        if (partition_is_in_use(startswith(field_text(to, "node"), "/dev/")))
                return fail(fault, FAULT_CONFLICT, "the node runs an outdated release from %s; reboot it",
                            disk);

        int r = partition_relabel(disk, number, EMPTY_SLOT_LABEL, fault);
        if (r < 0 || streq(label, EMPTY_SLOT_LABEL))
                return r;

        r = partition_copy(field_text(from, "node"), field_text(to, "node"), fault);
        return r < 0 ? r
                     : PARTITION(fault, disk, FORMAT("uuid=%s, name=\"%s\"\n", uuid, label), "-N",
                                 FORMAT("%d", number), FORMAT("/dev/%s", disk));
}

static int copy_slots(const char *own, const char *other, Fault *fault) {
        auto_json json_t *from = NULL, *to = NULL;

        int r = disk_read_table(own, &from, fault);
        if (r >= 0)
                r = disk_read_table(other, &to, fault);
        for (int role = PARTITION_VERITY_A; r >= 0 && role <= PARTITION_ROOT_B; role++)
                r = copy_slot_partition(partition_numbered(from, system_partition_number(own, role)), other,
                                        partition_numbered(to, system_partition_number(other, role)), fault);
        return r;
}

static int copy_disk(const char *own, const char *other, Fault *fault) {
        /* FAT shows a directory that it cannot read as empty, and the other ESP must not follow suit. */
        if (!is_bootable(ESP))
                return fail(fault, FAULT_RUNTIME, "the ESP of %s has lost its boot files", own);

        int r = mount_other_esp(other) < 0 ? esp_format(other, OTHER_ESP, fault) : 0;
        if (r < 0)
                return r;

        /* A boot file is removed before its root and added after it, so that it never names a torn one. */
        bool was_bootable = is_bootable(OTHER_ESP);
        r = remove_extra_files(fault);
        if (r >= 0)
                r = copy_slots(own, other, fault);
        if (r >= 0 && !was_bootable) {
                esp_add_boot_entry(other, BOOT_ENTRY " (mirror)");
                esp_add_boot_entry(own, BOOT_ENTRY);
        }
        if (r >= 0)
                r = copy_files(fault);
        return umount(OTHER_ESP) < 0 && r >= 0 ? fault_explain(fault, negative_errno(), "write the ESP") : r;
}

static int load_mapping(const char *name, const char *table, Fault *fault) {
        if (!file_exists(FORMAT("/dev/mapper/%s", name)))
                return RUN(fault, "dmsetup", "create", name, "--readonly", "--table", table);

        int r = RUN(fault, "dmsetup", "reload", name, "--readonly", "--table", table);
        return r < 0 ? r : RUN(fault, "dmsetup", "resume", name, "--nolockfs");
}

/* Makes a device that reads the partition whose UUID is this half of the hash from either disk. Nothing ever
 * writes to it, so the two are declared to be in sync. A failed read goes to the other disk by itself,
 * whereas "handle_errors" would from then on hold every flush, and with it the shutdown. */
static int map_both(const char *name, const char *hash_half, const char *const disks[2], Fault *fault) {
        Name legs[2] = {};
        int64_t sectors = 0;
        Uuid uuid;

        if (uuid_parse_compact(FORMAT("%.*s", HASH_HALF, hash_half), &uuid) < 0)
                return -EINVAL;

        for (size_t i = 0; i < ELEMENTSOF(legs); i++) {
                auto_json json_t *table = NULL;

                int r = disk_read_table(disks[i], &table, fault);
                if (r < 0)
                        return r;

                for_each_item(entry, table)
                        if (strcasecmp(field_text_or(entry, "uuid", ""), uuid.text) == 0 &&
                            !field_is(entry, "name", EMPTY_SLOT_LABEL)) {
                                text_set(legs[i].text, "%s", field_text(entry, "node"));
                                sectors = field_int(entry, "size_bytes") / SECTOR;
                        }
                if (!legs[i].text[0])
                        return fail(fault, FAULT_CONFLICT,
                                    "%s lacks the release that the node runs; reboot the node", disks[i]);
        }
        return load_mapping(name,
                            FORMAT("0 %" PRId64 " mirror core 2 8192 nosync 2 %s 0 %s 0", sectors,
                                   legs[0].text, legs[1].text),
                            fault);
}

/* The initrd has opened the root on one disk, and every program would die with that disk as soon as it needed
 * a page. This puts both disks beneath dm-verity, which goes on checking each block that either gives. */
static int spread_root(const char *const disks[2], Fault *fault) {
        auto_free char *hash = cmdline_value("space.root");
        auto_buffer Buffer table = {};
        char sectors[24], version[8], rest[300];

        int r = hash ? map_both("root-data", hash, disks, fault) : -ENOENT;
        if (r >= 0)
                r = map_both("root-hash", hash + HASH_HALF, disks, fault);
        if (r >= 0)
                r = RUN_INTO(fault, &table, "dmsetup", "table", "root");
        if (r < 0)
                return r;

        if (sscanf(buffer_data(&table), "0 %23s verity %7s %*s %*s %299[^\n]", sectors, version, rest) != 3)
                return fail(fault, FAULT_RUNTIME, "the root is not on dm-verity");
        return load_mapping("root",
                            FORMAT("0 %s verity %s /dev/mapper/root-data /dev/mapper/root-hash %s", sectors,
                                   version, rest),
                            fault);
}

int system_copy(Fault *fault) {
        if (!mirror_is_running())
                return 0;

        auto_fd int lock = system_lock();
        if (lock < 0)
                return lock;

        fail_over();
        auto_json json_t *members = mirror_members();
        Name own = system_disk();
        int r = file_remove(COPIED_FLAG);

        for_each_item(member, members) {
                const char *other = field_text(member, "disk");

                if (r >= 0 && !streq(other, own.text)) {
                        r = copy_disk(own.text, other, fault);
                        if (r >= 0)
                                r = spread_root(ARGV(own.text, other), fault);
                }
        }
        return r < 0 ? r : file_replace(COPIED_FLAG, "", 0600, 0);
}

void system_try_copy(void) {
        Fault fault = {};

        int r = system_copy(&fault);
        if (r < 0) {
                fault_ensure(&fault, r);
                log_warning("Cannot bring the second system disk up to date: %s", fault.message);
        }
}

json_t *system_disks_describe(void) {
        auto_json json_t *members = mirror_members();
        json_t *disks = json_array();
        Name own = system_disk();

        for_each_item(member, members) {
                bool is_whole = field_bool(member, "is_in_sync") &&
                                (field_is(member, "disk", own.text) || file_exists(COPIED_FLAG));

                json_array_append_new(disks, json_pack("{sO ss}", "disk", field(member, "disk"), "state",
                                                       is_whole ? "ok" : "copying"));
        }
        if (mirror_lacks_a_half())
                json_array_append_new(disks, json_pack("{sn ss}", "disk", "state", "missing"));
        return disks;
}
