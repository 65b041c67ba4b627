/* pool.c: the verbs for the pool's room, and for its kits, templates, volumes and uploads. */
#include "hostd/pool/pool.h"

#include <sys/mman.h>

#include "hostd/child.h"
#include "hostd/isolation/disks.h"
#include "hostd/pool/blob.h"
#include "hostd/pool/extents.h"
#include "hostd/pool/holds.h"
#include "hostd/verbs/verbs.h"
#include "lib/host/jail.h"

int verb_describe(void *userdata, const json_t *, IpcReply *reply, Fault *) {
        const Host *host = userdata;
        Room room;

        int r = room_measure(&room);
        if (r < 0)
                return r;

        auto_json json_t *disks = disks_of_pool();
        reply->body =
                json_pack("{sI sI sb sb}", "pool_mib", (json_int_t) (room.size / (int64_t) MIB), "disks",
                          (json_int_t) json_array_size(disks), "has_kvm",
                          access("/dev/kvm", R_OK | W_OK) >= 0, "has_controllers", host->has_controllers);
        return 0;
}

static int import_work(const void *parameters) {
        const char *name = field_text(parameters, "template"), *digest = field_text(parameters, "digest");

        return name ? pool_import(FORMAT(TEMPLATE_SOURCE "/%s", name), POOL_PATH("templates", digest, ""))
                    : pool_import(KIT_SOURCE, POOL_PATH("kits", digest, ""));
}

static int prune_work(const void *parameters) {
        int r = pool_prune(POOL "/kits", field(parameters, "kits"));
        return r < 0 ? r : pool_prune(POOL "/templates", field(parameters, "templates"));
}

/* Copies the shipped kit, or the named shipped template, into the pool. */
int verb_import(void *userdata, const json_t *parameters, IpcReply *, Fault *) {
        if (!is_digest(field_text(parameters, "digest")) ||
            (field(parameters, "template") &&
             !text_is_made_of(field_text(parameters, "template"), LETTERS DIGITS "-_", 1, 255)))
                return -EINVAL;

        auto_waiter Waiter lock;
        waiter_lock(&lock, &((Host *) userdata)->locks, "imports");
        return run_in_child(import_work, parameters);
}

/* Removes the kits and templates that are not named. */
int verb_prune(void *userdata, const json_t *parameters, IpcReply *, Fault *) {
        if (!json_is_array(field(parameters, "kits")) || !json_is_array(field(parameters, "templates")))
                return -EINVAL;

        auto_waiter Waiter lock;
        waiter_lock(&lock, &((Host *) userdata)->locks, "imports");
        return run_in_child(prune_work, parameters);
}

/* With a machine, it fails if that VM is frozen. Without one, it fails if the pool is low. */
int verb_check_room(void *host, const json_t *parameters, IpcReply *, Fault *fault) {
        Uuid machine;

        if (!field(parameters, "machine"))
                return room_require(0, fault);

        int r = uuid_parse(field_text(parameters, "machine"), &machine);
        return r < 0 ? r : holds_require_thawed(host, machine.text, fault);
}

/* Replies with a descriptor, which the caller closes to end the claim. */
int verb_claim_room(void *host, const json_t *parameters, IpcReply *reply, Fault *fault) {
        ClaimRequest request = { .is_promised = field_bool(parameters, "is_promised"),
                                 .may_use_reserve = field_bool(parameters, "may_use_reserve") };

        if (uuid_parse(field_text(parameters, "machine"), &request.machine) < 0 ||
            !is_within(field_int(parameters, "mib"), 2 * (int64_t) MEMORY_MIB_MAX))
                return -EINVAL;

        request.bytes = field_int(parameters, "mib") * (int64_t) MIB;
        return ipc_reply_add_fd(reply, holds_claim(host, &request, fault));
}

typedef struct Measurement {
        const json_t *names, *without;
        int64_t *bytes; /* In memory that is shared with the child. */
} Measurement;

static int measure_work(const void *userdata) {
        const Measurement *measurement = userdata;

        return extents_measure(measurement->names, measurement->without, measurement->bytes);
}

static bool are_measurable(const json_t *names) {
        for_each_item(name, names)
                if (!is_measurable(json_string_value(name)))
                        return false;
        return true;
}

int verb_measure(void *, const json_t *parameters, IpcReply *reply, Fault *) {
        Measurement measurement = { .names = field(parameters, "names"),
                                    .without = field(parameters, "without") };

        if (!are_measurable(measurement.names) || !are_measurable(measurement.without))
                return -EINVAL;

        measurement.bytes =
                mmap(NULL, sizeof(int64_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (measurement.bytes == MAP_FAILED)
                return negative_errno();

        int r = run_in_child(measure_work, &measurement);
        if (r >= 0)
                reply->body = json_pack("{sI}", "bytes", (json_int_t) *measurement.bytes);
        (void) munmap(measurement.bytes, sizeof(int64_t));
        return r == -ENOENT ? 0 : r;
}

static int make_volume_work(const void *parameters) {
        return pool_make_volume(field_text(parameters, "id"), field_int(parameters, "size_mib"));
}

static int remove_stored_work(const void *parameters) {
        return pool_remove(
                FORMAT(POOL "/%s/%s", field_text(parameters, "area"), field_text(parameters, "id")));
}

static int work_on_stored(Host *host, const json_t *parameters, int (*work)(const void *parameters)) {
        Uuid id;

        if (uuid_parse(field_text(parameters, "id"), &id) < 0)
                return -EINVAL;

        auto_waiter Waiter lock;
        waiter_lock(&lock, &host->locks, id.text);
        return run_in_child(work, parameters);
}

int verb_make_volume(void *host, const json_t *parameters, IpcReply *, Fault *fault) {
        int r = is_within(field_int(parameters, "size_mib"), DISK_MIB_MAX) ? room_require(0, fault) : -EINVAL;

        return r < 0 ? r : work_on_stored(host, parameters, make_volume_work);
}

/* Removes a volume or a blob. */
int verb_remove_stored(void *host, const json_t *parameters, IpcReply *, Fault *) {
        return STR_IN_SET(field_text(parameters, "area"), "volumes", "blobs")
                       ? work_on_stored(host, parameters, remove_stored_work)
                       : -EINVAL;
}

static int open_blob(const json_t *parameters, bool writes, IpcReply *reply) {
        Uuid id;

        return uuid_parse(field_text(parameters, "id"), &id) < 0
                       ? -EINVAL
                       : ipc_reply_add_fd(reply, blob_open(&id, writes));
}

int verb_write_blob(void *, const json_t *parameters, IpcReply *reply, Fault *fault) {
        int64_t size = field_int(parameters, "size");

        int r = (uint64_t) size <= BLOB_SIZE_MAX ? room_require(size, fault) : -EINVAL;
        return r < 0 ? r : open_blob(parameters, true, reply);
}

int verb_read_blob(void *, const json_t *parameters, IpcReply *reply, Fault *) {
        return open_blob(parameters, false, reply);
}
