/* mirror_state.c: the md array that holds the state of a mirrored node.
 *
 * The array has no write-intent bitmap. The state is small enough to copy whole, a bitmap would slow the
 * database's commits, and a whole copy is right even if each half has run without the other. udev's own
 * assembly is turned off in the image, so only this file starts an array. */
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/node/disk.h"
#include "lib/node/job.h"
#include "lib/node/mirror.h"

#define ARRAY "/dev/" MIRROR_NAME
#define ATTRIBUTES "/sys/block/" MIRROR_NAME "/md"
#define HALVES_MAX 8 /* Disks that were replaced while they were away may be back. */

/* md slows to 1 MB/s on a busy disk, at which the largest state takes this long. */
#define COPY_TIMEOUT DAY

/* The array's UUID is the pool's ID, four times over. */
#define UUID_OPTION(id) FORMAT("--uuid=%s:%s:%s:%s", (id), (id), (id), (id))

Name half_label(const char *pool_id) {
        Name label;

        text_set(label.text, HALF_LABEL_PREFIX "%.8s", pool_id);
        return label;
}

/* Only an array that has been started has this attribute. */
bool mirror_is_running(void) {
        return file_exists(ATTRIBUTES "/degraded");
}

json_t *mirror_halves(const char *pool_id) {
        Name label = half_label(pool_id);
        return partitions_list(NULL, label.text);
}

/* Returns md's flags for the half, such as "in_sync" or "faulty". They are empty if the array lacks it. */
static Name flags_of(const json_t *half) {
        Name flags = {};

        (void) file_read_line(AT_FDCWD, FORMAT(ATTRIBUTES "/dev-%s/state", field_text(half, "name")),
                              flags.text, sizeof(flags.text));
        return flags;
}

static bool is_member(const json_t *half) {
        Name flags = flags_of(half);
        return flags.text[0] && !strstr(flags.text, "faulty");
}

static bool is_in_sync(const json_t *half) {
        Name flags = flags_of(half);
        return strstr(flags.text, "in_sync");
}

json_t *mirror_members(void) {
        auto_json json_t *halves = mirror_is_running() ? partitions_list(NULL, HALF_LABEL_PREFIX) : NULL;
        json_t *members = json_array();

        for_each_item(half, halves)
                if (is_member(half)) {
                        json_object_set_new(half, "is_in_sync", json_boolean(is_in_sync(half)));
                        json_array_append(members, half);
                }
        return members;
}

bool mirror_has_disk(const char *disk) {
        auto_json json_t *members = mirror_members();
        return partition_on(members, disk);
}

bool mirror_lacks_a_half(void) {
        auto_json json_t *members = mirror_members();
        return mirror_is_running() && json_array_size(members) < 2;
}

int mirror_create(const char *pool_id, const json_t *first, const json_t *second, Fault *fault) {
        int r = RUN(fault, "modprobe", "raid1");
        if (r < 0)
                return r;

        /* The halves need no first copy, since a file system never reads a block that it has not written. */
        return RUN(fault, "mdadm", "--create", ARRAY, "--run", "--level=1", "--raid-devices=2",
                   "--metadata=1.2", "--bitmap=none", "--assume-clean", UUID_OPTION(pool_id),
                   PARTITION_DEVICE(first), second ? PARTITION_DEVICE(second) : "missing");
}

int mirror_assemble(const char *pool_id, Fault *fault) {
        const char *argv[5 + HALVES_MAX + 1] = { "mdadm", "--assemble", ARRAY, "--run",
                                                 UUID_OPTION(pool_id) };
        Name label = half_label(pool_id), paths[HALVES_MAX];

        if (mirror_is_running())
                return 0;
        if (partitions_await(label.text, 2) > 0)
                log_warning("A system disk is missing; the state runs on its mirror");

        /* mdadm passes over a half that is blank or has missed writes. */
        auto_json json_t *halves = mirror_halves(pool_id);
        for (size_t i = 0; i < MIN(json_array_size(halves), (size_t) HALVES_MAX); i++)
                argv[5 + i] = text_set(paths[i].text, "%s", PARTITION_DEVICE(json_array_get(halves, i)));

        int r = RUN(fault, "modprobe", "raid1");
        if (r >= 0)
                r = program_run(&(Program) { .argv = argv }, fault);
        if (r >= 0)
                mirror_heal(pool_id);
        return r;
}

void mirror_stop(void) {
        if (!file_exists(ATTRIBUTES))
                return;

        (void) ATTEMPT("udevadm", "settle", "--timeout=60");
        (void) ATTEMPT("mdadm", "--stop", ARRAY);
}

static void remove_lost_halves(void) {
        (void) ATTEMPT("mdadm", ARRAY, "--fail", "detached");
        (void) ATTEMPT("mdadm", ARRAY, "--remove", "failed");
}

static int add_half(const json_t *half, Fault *fault) {
        remove_lost_halves();

        /* The wipe keeps md from taking the half for one that it knows, and destroys the LUKS header of a
         * state that was not mirrored. */
        int r = device_wipe(PARTITION_DEVICE(half), fault);
        return r < 0 ? r : RUN(fault, "mdadm", ARRAY, "--add", PARTITION_DEVICE(half));
}

void mirror_heal(const char *pool_id) {
        auto_json json_t *halves = mirror_halves(pool_id);

        for_each_item(half, halves) {
                Name flags = flags_of(half);
                Fault fault = {};

                /* A half that has failed since the boot is left out until the next. */
                if (flags.text[0] || !mirror_lacks_a_half())
                        continue;

                log_info("Copying the state to %s", field_text(half, "disk"));
                if (add_half(half, &fault) < 0)
                        log_warning("Cannot copy the state to %s: %s", field_text(half, "disk"),
                                    fault.message);
        }
}

int mirror_replace(const json_t *half, const char *old_disk, Fault *fault) {
        auto_json json_t *members = mirror_members();
        const json_t *old = partition_on(members, old_disk);

        node_job_step("copying the state", -1);
        int r = is_member(half) ? 0 : add_half(half, fault);

        /* The old half stays in use until the new one is whole. */
        if (r >= 0 && old)
                r = RUN(fault, "mdadm", ARRAY, "--replace", PARTITION_DEVICE(old));

        for (usec_t deadline = after(COPY_TIMEOUT); r >= 0 && !is_in_sync(half); sleep(1))
                if (!is_member(half) || monotonic() > deadline)
                        return fail(fault, FAULT_RUNTIME, "the state could not be copied to %s",
                                    field_text(half, "disk"));
        remove_lost_halves();
        return r;
}

void mirror_begin_check(void) {
        if (mirror_is_running() && !mirror_lacks_a_half())
                (void) file_write(AT_FDCWD, ATTRIBUTES "/sync_action", "check");
}
