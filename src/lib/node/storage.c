/* storage.c: partitions a new node's disks and makes its state and pool, and later erases them. */
#include "lib/node/storage.h"

#include <inttypes.h>

#include "lib/base/uuid.h"
#include "lib/node/blockdev.h"
#include "lib/node/disk.h"
#include "lib/node/layout.h"
#include "lib/node/mirror.h"
#include "lib/node/pool.h"
#include "lib/node/state.h"

static int choose_disks(const json_t *disks, const char *wanted, json_t *chosen, Fault *fault) {
        bool is_group = strcasecmp(wanted, "system") == 0 || strcasecmp(wanted, "others") == 0;
        const json_t *named = is_group ? NULL : disk_find(disks, wanted, "pool_disks", fault);
        if (!is_group && !named)
                return FAULTED;

        for_each_item(disk, disks) {
                bool matches = !is_group ? disk == named
                               : strcasecmp(wanted, "system") == 0
                                       ? field_bool(disk, "system")
                                       : !field_bool(disk, "system") && !field_bool(disk, "removable");
                if (matches && json_object_set(chosen, field_text(disk, "name"), disk) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* A server that boots from the network may find its system disk replaced by a blank one. The node lives on in
 * the second, which a settings file must not hand to a new node's pool merely because it says erase. */
static int check_pool_disk(const json_t *disk, const json_t *settings, Fault *fault) {
        auto_json json_t *halves = partitions_list(field_text(disk, "name"), HALF_LABEL_PREFIX);

        if (json_array_size(halves) > 0 && field_is(disk, "contents", HOLDS_A_NODE) &&
            !field_bool(settings, "reinstall"))
                return fail_field(
                        fault, FAULT_PRECONDITION, "pool_disks",
                        "pool_disks: %s holds a mirrored SPACE node, and is overwritten only with reinstall = yes",
                        field_text(disk, "name"));
        return disk_require_usable(disk, POOL_DISK_MIN, field_bool(settings, "erase"), "pool_disks", fault);
}

static int check_mirror(const json_t *disks, const json_t *pool_disks, Fault *fault) {
        int r = 0;

        if (json_array_size(pool_disks) < 2)
                return fail_field(fault, FAULT_INVALID, "mirror",
                                  "a mirror needs two or more pool_disks, such as: system, nvme1n1");
        for_each_item(disk, disks)
                if (field_bool(disk, "system"))
                        r = layout_choose_second(pool_disks, field_text(disk, "name"),
                                                 layout_state_size(field_int(disk, "size_bytes")), &(Name) {},
                                                 fault);
        return r;
}

int storage_check(json_t *settings, Fault *fault) {
        auto_json json_t *disks = NULL, *chosen = json_object(), *names = json_array(),
                         *fallback = json_pack("[s]", "system");
        const char *name;
        json_t *member;

        int r = disks_list(&disks, fault);
        /* For the installer, the system disk is the one that it is about to write. */
        for_each_item(disk, disks) {
                if (field(settings, "install_disk"))
                        json_object_set_new(
                                disk, "system",
                                json_boolean(field_is(disk, "name", field_text(settings, "install_disk"))));
                if (r >= 0 && field_bool(disk, "system"))
                        r = disk_require_usable(disk, SYSTEM_DISK_MIN, true, "the system disk", fault);
        }
        for_each_text(wanted, field(settings, "pool_disks") ? field(settings, "pool_disks") : fallback)
                if (r >= 0)
                        r = choose_disks(disks, wanted, chosen, fault);
        json_object_foreach(chosen, name, member) {
                if (r >= 0 && !field_bool(member, "system"))
                        r = check_pool_disk(member, settings, fault);
                json_array_append_new(names, json_string(name));
        }
        if (r < 0)
                return r;

        if (json_array_size(names) == 0)
                return fail_field(fault, FAULT_INVALID, "pool_disks",
                                  "pool_disks: this machine has no disk but the system disk");
        if (field_bool(settings, "mirror") && check_mirror(disks, names, fault) < 0)
                return FAULTED;
        if (field_bool(settings, "encrypt") && !tpm_exists())
                return fail_field(
                        fault, FAULT_PRECONDITION, "encrypt",
                        "encrypt needs a TPM 2.0, and this machine has none, or it is off in the firmware");
        return json_object_set(settings, "pool_disks", names) < 0 ? -ENOMEM : 0;
}

/* Lists the partitions of a system disk that are neither its ESP nor its slots. */
static json_t *data_partitions(const char *disk) {
        auto_json json_t *partitions = partitions_list(disk, NULL);
        int first = system_partition_number(disk, PARTITION_ESP),
            last = system_partition_number(disk, PARTITION_ROOT_B);
        json_t *found = json_array();

        for_each_item(partition, partitions)
                if (field_int(partition, "number") < first || field_int(partition, "number") > last)
                        json_array_append(found, partition);
        return found;
}

static int drop_data_partitions(const char *disk, Fault *fault) {
        auto_json json_t *partitions = data_partitions(disk);
        const char *device = FORMAT("/dev/%s", disk);

        for_each_item(partition, partitions) {
                const char *number = FORMAT("%d", (int) field_int(partition, "number"));

                int r = RUN(fault, "sfdisk", "--quiet", "--lock", "--no-reread", "--no-tell-kernel",
                            "--delete", device, number);
                (void) ATTEMPT("udevadm", "settle", "--timeout=60");
                (void) ATTEMPT("partx", "--delete", "--nr", number, device);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int partition_system_disk(const char *disk, const char *pool_id, bool has_pool, Fault *fault) {
        const char *device = FORMAT("/dev/%s", disk);
        Name slot_b = partition_path(disk, system_partition_number(disk, PARTITION_ROOT_B));
        auto_buffer Buffer script = {};
        Uuid disk_id = uuid_new();

        /* A flashed disk has the image's ID, and its second table where the image ended. */
        int r = drop_data_partitions(disk, fault);
        if (r >= 0 && !slot_b.text[0]) {
                r = PARTITION(fault, disk, NULL, "--relocate", "gpt-bak-std", device);
                if (r >= 0)
                        r = PARTITION(fault, disk, NULL, "--disk-id", device, disk_id.text);
                if (r >= 0)
                        r = PARTITION(fault, disk, FORMAT("size=%dMiB\n", ROOT_MIB), "-N",
                                      FORMAT("%d", PARTITION_ROOT_A), device);
                if (r >= 0)
                        r = layout_add_empty_slot(&script);
        }

        if (r >= 0)
                r = buffer_printf(&script,
                                  "type=" LINUX_DATA ", name=" NEW_STATE_LABEL ", size=%" PRId64 "MiB\n",
                                  layout_state_size(disk_size(disk)) / (int64_t) MIB);
        if (r >= 0 && has_pool)
                r = layout_add_pool(&script, pool_id);
        return r < 0 ? r : PARTITION(fault, disk, buffer_data(&script), "--append", device);
}

static int partition_disks(const json_t *settings, const char *pool_id, Fault *fault) {
        const json_t *pool_disks = field(settings, "pool_disks");
        Name first = system_disk(), second = {};
        int64_t state = layout_state_size(disk_size(first.text));

        int r = field_bool(settings, "mirror")
                        ? layout_choose_second(pool_disks, first.text, state, &second, fault)
                        : 0;
        if (r >= 0)
                r = partition_system_disk(first.text, pool_id, array_has_text(pool_disks, first.text), fault);
        for_each_text(disk, pool_disks) {
                auto_buffer Buffer script = {};
                if (r < 0 || streq(disk, first.text))
                        continue;

                r = streq(disk, second.text) ? layout_add_system(&script, pool_id, state) : 0;
                if (r >= 0)
                        r = layout_add_pool(&script, pool_id);
                if (r >= 0)
                        r = disk_format(disk, buffer_data(&script), fault);
        }
        return r;
}

static int build(const json_t *settings, const char *pool_id, Fault *fault) {
        Name secret = typed_secret_new(RECOVERY_KEY_GROUPS);
        const char *key = field_bool(settings, "encrypt") ? secret.text : NULL;

        node_notice("Setting up: partitioning the disks.");
        int r = partition_disks(settings, pool_id, fault);

        node_notice("Setting up: making the file systems.");
        if (r >= 0)
                r = pool_create(pool_id, field_bool(settings, "mirror"), key, fault);
        if (r >= 0)
                r = file_replace(POOL_ID_FILE, pool_id, 0600, 0);
        if (r >= 0 && key)
                r = file_replace(RECOVERY_KEY_FILE, key, 0600, 0);
        if (r >= 0 && key)
                r = file_replace(RECOVERY_KEY_UNSAVED, "", 0600, 0);
        return r < 0 ? r : state_create(pool_id, key, fault);
}

int storage_create(const json_t *settings, Fault *fault) {
        Name pool_id = pool_new_id();

        int r = build(settings, pool_id.text, fault);
        if (r < 0 && !state_exists())
                (void) storage_erase(pool_id.text, &(Fault) {});
        return r < 0 ? r : pool_mount(fault);
}

static int erase_partitions(const json_t *partitions, Fault *fault) {
        for_each_item(partition, partitions) {
                blockdev_close(partition);
                (void) ATTEMPT("blkdiscard", "--force", PARTITION_DEVICE(partition));

                int r = device_wipe(PARTITION_DEVICE(partition), fault);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* A disk that is listed twice has no partitions left the second time. */
static int erase_disk(const char *disk, Fault *fault) {
        auto_json json_t *partitions = partitions_list(disk, NULL);
        const char *device = FORMAT("/dev/%s", disk);

        int r = erase_partitions(partitions, fault);
        if (r >= 0) {
                /* A disk that has made room for a system disk has old pool data outside its partitions. */
                (void) ATTEMPT("blkdiscard", "--force", device);
                r = device_wipe(device, fault);
        }
        (void) ATTEMPT("partx", "--delete", device);
        return r;
}

int storage_erase(const char *pool_id, Fault *fault) {
        Name disk = system_disk();
        auto_json json_t *doomed = mirror_halves(pool_id), *members = pool_members_of(pool_id),
                         *own = data_partitions(disk.text);

        /* A set-up that has failed may have left the state's array open. Its mapping has the halves' name. */
        for_each_item(half, doomed)
                blockdev_close(half);
        mirror_stop();

        int r = json_array_extend(doomed, members) < 0 ? -ENOMEM : 0;
        for_each_item(partition, doomed)
                if (r >= 0 && !field_is(partition, "disk", disk.text))
                        r = erase_disk(field_text(partition, "disk"), fault);
        if (r >= 0)
                r = erase_partitions(own, fault);
        return r < 0 ? r : drop_data_partitions(disk.text, fault);
}
