/* storage.c: partitions a new node's disks and makes its state and pool, and later opens or erases them. */
#include "lib/node/storage.h"

#include <inttypes.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "lib/base/log.h"
#include "lib/base/uuid.h"
#include "lib/node/blockdev.h"
#include "lib/node/disk.h"
#include "lib/node/pool.h"

#define STATE_LABEL "space-state"
#define STAGING RUNTIME "/new-state"

/* No later release can have larger slots than these. */
#define SLOT_SIZE "4GiB"
#define VERITY_SIZE "64MiB"

/* The state also holds the journal, and a bundle while it is checked. */
#define STATE_MIN_GIB 8
#define STATE_MAX_GIB 64
#define STATE_SHARE 20

#define EXT4_STATE_OFFSET (1024 + 0x3a)
#define EXT4_HAS_ERRORS 2

static json_t *find_state(const char *label) {
        Name disk = system_disk();
        auto_json json_t *partitions = partitions_list(disk.text, label);
        json_t *found = json_array_get(partitions, 0);

        return field_is(found, "label", label) ? json_incref(found) : NULL;
}

bool storage_exists(void) {
        auto_json json_t *state = find_state(STATE_LABEL);
        return state != NULL;
}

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
                        r = disk_require_usable(member, POOL_DISK_MIN, field_bool(settings, "erase"),
                                                "pool_disks", fault);
                json_array_append_new(names, json_string(name));
        }
        if (r < 0)
                return r;

        if (json_array_size(names) == 0)
                return fail_field(fault, FAULT_INVALID, "pool_disks",
                                  "pool_disks: this machine has no disk but the system disk");
        if (field_bool(settings, "mirror") && json_array_size(names) < 2)
                return fail_field(fault, FAULT_INVALID, "mirror",
                                  "a mirror needs two or more pool_disks, such as: system, nvme1n1");
        if (field_bool(settings, "encrypt") && !tpm_exists())
                return fail_field(
                        fault, FAULT_PRECONDITION, "encrypt",
                        "encrypt needs a TPM 2.0, and this machine has none, or it is off in the firmware");
        return json_object_set(settings, "pool_disks", names) < 0 ? -ENOMEM : 0;
}

static int drop_data_partitions(const char *disk, Fault *fault) {
        auto_json json_t *partitions = partitions_list(disk, NULL);
        const char *device = FORMAT("/dev/%s", disk);
        int r = 0;

        for_each_item(partition, partitions) {
                const char *number = FORMAT("%d", (int) field_int(partition, "number"));
                if (r < 0 || field_int(partition, "number") < PARTITION_STATE)
                        continue;

                r = RUN(fault, "sfdisk", "--quiet", "--lock", "--no-reread", "--no-tell-kernel", "--delete",
                        device, number);
                (void) ATTEMPT("udevadm", "settle", "--timeout=60");
                (void) ATTEMPT("partx", "--delete", "--nr", number, device);
        }
        return r;
}

static int partition_system_disk(const char *disk, const char *pool_id, bool has_pool, Fault *fault) {
        const char *device = FORMAT("/dev/%s", disk);
        Name slot_b = partition_path(disk, PARTITION_ROOT_B), pool_label = pool_new_label(pool_id);
        auto_buffer Buffer script = {};
        int64_t sectors = 0;
        Uuid disk_id = uuid_new();

        /* A flashed disk has the image's ID, and its second table where the image ended. */
        int r = drop_data_partitions(disk, fault);
        if (r >= 0 && !slot_b.text[0]) {
                r = PARTITION(fault, disk, NULL, "--relocate", "gpt-bak-std", device);
                if (r >= 0)
                        r = PARTITION(fault, disk, NULL, "--disk-id", device, disk_id.text);
                if (r >= 0)
                        r = PARTITION(fault, disk, "size=" SLOT_SIZE "\n", "-N",
                                      FORMAT("%d", PARTITION_ROOT_A), device);
                if (r >= 0)
                        r = buffer_printf(&script, "type=" VERITY_TYPE ", name=_empty, size=" VERITY_SIZE "\n"
                                                   "type=" ROOT_TYPE ", name=_empty, size=" SLOT_SIZE "\n");
        }

        (void) file_read_number(AT_FDCWD, FORMAT("/sys/block/%s/size", disk), "", &sectors);
        int64_t state_gib = CLAMP(sectors * 512 / (int64_t) GIB / STATE_SHARE, STATE_MIN_GIB, STATE_MAX_GIB);
        if (r >= 0)
                r = buffer_printf(&script,
                                  "type=" LINUX_DATA ", name=" STATE_LABEL "-new, size=%" PRId64 "GiB\n",
                                  state_gib);
        if (r >= 0 && has_pool)
                r = buffer_printf(&script, "type=" LINUX_DATA ", name=%s\n", pool_label.text);
        return r < 0 ? r : PARTITION(fault, disk, buffer_data(&script), "--append", device);
}

static int mount_state(const json_t *state, const char *where, Fault *fault) {
        Name path = blockdev_path(state);
        auto_fd int fd = open(path.text, O_RDONLY | O_CLOEXEC);
        uint8_t flags = 0;

        /* e2fsck's status is not zero when it has repaired something, so the mount decides whether it
         * worked. */
        if (pread(fd, &flags, 1, EXT4_STATE_OFFSET) == 1 && (flags & EXT4_HAS_ERRORS))
                (void) ATTEMPT("e2fsck", "-y", path.text);

        (void) mkdir(where, 0755);
        return fault_explain(
                fault, checked(mount(path.text, where, "ext4", MS_NOATIME | MS_NOSUID | MS_NODEV, NULL)),
                "mount the state partition");
}

static int create_state(const char *key, Fault *fault) {
        auto_json json_t *state = find_state(STATE_LABEL "-new");

        int r = state ? blockdev_create(state, key, fault) : -ENODEV;
        if (r >= 0 && key)
                r = tpm_enroll(state, key, fault);
        if (r < 0)
                return r;

        Name path = blockdev_path(state);
        r = RUN(fault, "mkfs.ext4", "-q", "-F", "-L", STATE_LABEL, "-T", "big", path.text);
        if (r >= 0)
                r = mount_state(state, STAGING, fault);
        if (r < 0)
                return r;

        r = RUN(fault, "cp", "--archive", STATE "/.", STAGING);
        return umount(STAGING) < 0 && r >= 0
                       ? fault_explain(fault, negative_errno(), "write the state partition")
                       : r;
}

static int build(const json_t *settings, const char *pool_id, Fault *fault) {
        Name disk = system_disk(), secret = typed_secret_new(RECOVERY_KEY_GROUPS);
        const char *key = field_bool(settings, "encrypt") ? secret.text : NULL;

        node_notice("Setting up: partitioning the disks.");
        int r = partition_system_disk(disk.text, pool_id,
                                      array_has_text(field(settings, "pool_disks"), disk.text), fault);
        for_each_text(name, field(settings, "pool_disks"))
                if (r >= 0 && !streq(name, disk.text))
                        r = pool_claim_disk(name, pool_id, fault);

        node_notice("Setting up: making the file systems.");
        if (r >= 0)
                r = pool_create(pool_id, field_bool(settings, "mirror"), key, fault);
        if (r >= 0)
                r = file_replace(POOL_ID_FILE, pool_id, 0600, 0);
        if (r >= 0 && key)
                r = file_replace(RECOVERY_KEY_FILE, key, 0600, 0);
        if (r >= 0 && key)
                r = file_replace(RECOVERY_KEY_UNSAVED, "", 0600, 0);
        if (r >= 0)
                r = create_state(key, fault);
        return r < 0 ? r : partition_relabel(disk.text, PARTITION_STATE, STATE_LABEL, fault);
}

int storage_create(const json_t *settings, Fault *fault) {
        Name pool_id = pool_new_id();

        int r = build(settings, pool_id.text, fault);
        if (r < 0) {
                (void) storage_erase(pool_id.text, &(Fault) {});
                return r;
        }

        auto_json json_t *state = find_state(STATE_LABEL);
        r = state ? mount_state(state, STATE, fault) : -ENODEV;
        return r < 0 ? r : pool_mount(fault);
}

int storage_open_state(const char *recovery_key, Fault *fault) {
        auto_json json_t *state = find_state(STATE_LABEL);
        if (!state)
                return -ENODEV;

        if (blockdev_is_encrypted(state) &&
            (recovery_key ? blockdev_open(state, recovery_key, fault) : tpm_open(state, fault)) < 0)
                return -ENOKEY;

        /* Whoever has the recovery key accepts the firmware as it now is. */
        Fault lesser = {};
        if (recovery_key && tpm_exists() && tpm_enroll(state, recovery_key, &lesser) < 0)
                log_warning("The next boot will need the recovery key too: %s", lesser.message);
        return mount_state(state, STATE, fault);
}

static int erase_partition(const json_t *partition, Fault *fault) {
        const char *path = FORMAT("/dev/%s", field_text(partition, "name"));

        blockdev_close(partition);
        (void) ATTEMPT("blkdiscard", "--force", path);
        return device_wipe(path, fault);
}

int storage_erase(const char *pool_id, Fault *fault) {
        Name disk = system_disk();
        auto_json json_t *doomed = pool_members_of(pool_id), *own = partitions_list(disk.text, NULL);
        int r = 0;

        for_each_item(member, doomed) {
                const char *device = FORMAT("/dev/%s", field_text(member, "disk"));
                if (r < 0 || field_is(member, "disk", disk.text))
                        continue;

                r = erase_partition(member, fault);
                if (r >= 0)
                        r = device_wipe(device, fault);
                (void) ATTEMPT("partx", "--delete", device);
        }
        for_each_item(partition, own)
                if (r >= 0 && field_int(partition, "number") >= PARTITION_STATE)
                        r = erase_partition(partition, fault);
        return r < 0 ? r : drop_data_partitions(disk.text, fault);
}
