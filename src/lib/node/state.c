/* state.c: makes, opens and mirrors the state's file system. */
#include "lib/node/state.h"

#include <sys/mount.h>
#include <sys/stat.h>

#include "lib/base/log.h"
#include "lib/node/blockdev.h"
#include "lib/node/disk.h"
#include "lib/node/mirror.h"
#include "lib/node/pool.h"

#define STAGING RUNTIME "/new-state"

#define EXT4_STATE_OFFSET (1024 + 0x3a)
#define EXT4_HAS_ERRORS 2

/* Returns the system disk's partition for the state, or NULL. */
static json_t *find_partition(void) {
        Name disk = system_disk();
        auto_json json_t *partitions = partitions_list(disk.text, NULL);

        for_each_item(partition, partitions)
                if (field_is(partition, "label", STATE_LABEL) ||
                    startswith(field_text(partition, "label"), HALF_LABEL_PREFIX))
                        return json_incref(partition);
        return NULL;
}

bool state_exists(void) {
        auto_json json_t *partition = find_partition();
        return partition != NULL;
}

int64_t state_size(void) {
        auto_json json_t *partition = find_partition();
        return field_int(partition, "size");
}

bool state_awaits_mirror(void) {
        Name pool_id = pool_read_id();
        auto_json json_t *halves = pool_id.text[0] ? mirror_halves(pool_id.text) : NULL;

        return json_array_size(halves) > 0 && !mirror_is_running();
}

/* Describes the array as blockdev.h takes a partition. */
static json_t *mirror_device(const char *pool_id) {
        Name label = half_label(pool_id);
        return json_pack("{ss ss}", "name", MIRROR_NAME, "label", label.text);
}

static int mount_state(const json_t *device, const char *where, Fault *fault) {
        Name path = blockdev_path(device);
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

/* Makes a file system on the device, with a copy of what is in STATE, and leaves it open but not mounted. */
static int fill(const json_t *device, const char *key, Fault *fault) {
        int r = blockdev_create(device, key, fault);
        if (r >= 0 && key)
                r = tpm_enroll(device, key, fault);
        if (r < 0)
                return r;

        Name path = blockdev_path(device);
        r = RUN(fault, "mkfs.ext4", "-q", "-F", "-L", STATE_LABEL, "-T", "big", path.text);
        if (r >= 0)
                r = mount_state(device, STAGING, fault);
        if (r < 0)
                return r;

        r = RUN(fault, "cp", "--archive", STATE "/.", STAGING);
        return umount(STAGING) < 0 && r >= 0
                       ? fault_explain(fault, negative_errno(), "write the state partition")
                       : r;
}

static int commit(const json_t *partition, const char *label, Fault *fault) {
        return partition_relabel(field_text(partition, "disk"), (int) field_int(partition, "number"), label,
                                 fault);
}

int state_create(const char *pool_id, const char *key, Fault *fault) {
        Name disk = system_disk(), label = half_label(pool_id);
        auto_json json_t *own = partitions_list(disk.text, NEW_STATE_LABEL), *halves = mirror_halves(pool_id),
                         *array = mirror_device(pool_id);
        const json_t *partition = json_array_get(own, 0), *half = json_array_get(halves, 0),
                     *device = half ? array : partition;

        int r = !partition ? -ENODEV : half ? mirror_create(pool_id, partition, half, fault) : 0;
        if (r >= 0)
                r = fill(device, key, fault);
        if (r >= 0)
                r = commit(partition, half ? label.text : STATE_LABEL, fault);
        return r < 0 ? r : mount_state(device, STATE, fault);
}

/* Copies the state to an array that has only the second disk's half, and unmounts it. The state itself is
 * not changed, so after a failure or a power cut the next boot begins again. */
static int copy_to_mirror(const char *pool_id, const json_t *array, Fault *fault) {
        auto_json json_t *halves = mirror_halves(pool_id);
        Name key;

        int r = mirror_create(pool_id, json_array_get(halves, 0), NULL, fault);
        if (r >= 0)
                r = fill(array, recovery_key_load(&key), fault);
        return r < 0 ? r : fault_explain(fault, checked(umount(STATE)), "unmount the state");
}

/* Only a boot can do this, since nothing may have the state open. */
static int move_to_mirror(const json_t *partition, Fault *fault) {
        Name pool_id = pool_read_id(), label = half_label(pool_id.text);
        auto_json json_t *array = mirror_device(pool_id.text);
        Fault of_copy = {};

        log_info("Moving the state to its mirror");
        int r = copy_to_mirror(pool_id.text, array, &of_copy);
        if (r < 0) {
                fault_ensure(&of_copy, r);
                node_notice(FORMAT("The state could not be mirrored: %.400s", of_copy.message));
                blockdev_close(array);
                mirror_stop();
                return 0;
        }

        blockdev_close(partition);
        r = commit(partition, label.text, fault);
        if (r < 0)
                return r;

        mirror_heal(pool_id.text);
        return mount_state(array, STATE, fault);
}

static int unlock(const json_t *device, const char *recovery_key, Fault *fault) {
        if (blockdev_is_encrypted(device) &&
            (recovery_key ? blockdev_open(device, recovery_key, fault) : tpm_open(device, fault)) < 0)
                return -ENOKEY;

        /* Whoever has the recovery key accepts the firmware as it now is. */
        Fault lesser = {};
        if (recovery_key && tpm_exists() && tpm_enroll(device, recovery_key, &lesser) < 0)
                log_warning("The next boot will need the recovery key too: %s", lesser.message);
        return 0;
}

int state_open(const char *recovery_key, Fault *fault) {
        auto_json json_t *partition = find_partition();
        if (!partition)
                return -ENODEV;

        const char *pool_id = startswith(field_text(partition, "label"), HALF_LABEL_PREFIX);
        auto_json json_t *device = pool_id ? mirror_device(pool_id) : json_incref(partition);

        int r = pool_id ? mirror_assemble(pool_id, fault) : 0;
        if (r >= 0)
                r = unlock(device, recovery_key, fault);
        if (r >= 0)
                r = mount_state(device, STATE, fault);
        return r >= 0 && state_awaits_mirror() ? move_to_mirror(partition, fault) : r;
}
