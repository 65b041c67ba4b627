/* volumes.c: see volumes.h. */
#include "lib/service/volume/volumes.h"

#include "lib/agent/protocol.h"
#include "lib/base/text.h"
#include "lib/model/idle_policy.h"
#include "lib/model/store.h"
#include "lib/service/guest/guest_call.h"
#include "lib/service/sandbox/create.h"
#include "lib/service/sandbox/placement.h"

#define HELPER_IDLE_TIME (15 * SEC)
#define EVICTION_TIMEOUT (30 * SEC)
#define ENTRY_TRIES 3
#define USE_KEY "in %s"

static int require_found(Caller *caller, int found) {
        return found == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such volume") : MIN(found, 0);
}

int volume_load(Caller *caller, const Uuid *id, json_t **row) {
        return require_found(caller,
                             db_row(caller->service->db, row,
                                    SQL("SELECT * FROM volume_status WHERE id = $1 AND organization_id = $2",
                                        id->text, organization_of(caller))));
}

/* Two statements, so that the second sees what the lock's last holder committed. */
static int volume_lock(Caller *caller, const Uuid *id, json_t **row) {
        int r = db_exec(caller->service->db,
                        SQL("SELECT FROM volumes WHERE id = $1 AND organization_id = $2 FOR NO KEY UPDATE",
                            id->text, organization_of(caller)));

        return r < 0 ? r : volume_load(caller, id, row);
}

static int refuse_in_use(Caller *caller, const json_t *volume, const char *why) {
        fault_set(&caller->fault, FAULT_CONFLICT, "the volume %s %s",
                  field_text_or(volume, "name", field_text(volume, "id")),
                  field_is(volume, "owner_api", "volume")
                          ? "is being read or written through the API"
                          : FORMAT("is mounted in sbx_%s%s", field_text(volume, "owner_id"), why));
        fault_add_detail(&caller->fault, "reason", "volume_in_use");
        return FAULTED;
}

static int admit_volume(Caller *caller, const char *node, const Uuid *id, int64_t size_mib) {
        int r = admit(caller->service->db, (Consumer) { node, organization_of(caller), .id = id->text },
                      (Shape) { .disk_mib = size_mib }, &caller->fault);

        if (r == FAULTED && caller->fault.kind != FAULT_QUOTA) {
                fault_set(&caller->fault, FAULT_CONFLICT, "the node has no room for a volume of %lld MiB",
                          (long long) size_mib);
                fault_add_detail(&caller->fault, "reason", "volume_capacity");
        }
        return r;
}

typedef struct Change {
        Caller *caller;
        const Uuid *id;
        const char *name;
        int64_t size_mib;
        Uuid *operation;
        const char *node;
} Change;

static int create(void *userdata) {
        const Change *change = userdata;
        Caller *caller = change->caller;
        Uuid node;

        int r = place_volume(caller, change->node, change->size_mib, &node);
        if (r >= 0)
                r = admit_volume(caller, node.text, change->id, change->size_mib);
        return r < 0 ? r
                     : db_exec(caller->service->db,
                               SQL("INSERT INTO volumes (id, organization_id, node_id, name, size_mib, has_unused_tokens) VALUES ($1, $2, $3, $4, $5, true) ON CONFLICT DO NOTHING",
                                   change->id->text, organization_of(caller), node.text, change->name,
                                   change->size_mib));
}

static int create_on(Caller *caller, const char *node, const Uuid *id, const char *name, int64_t size_mib,
                     json_t **row) {
        int r = db_transact(caller->service->db, create,
                            &(Change) { caller, id, name, size_mib, .node = node });
        if (r < 0)
                return r;

        r = volume_load(caller, id, row);
        return r == FAULTED ? fail_field(&caller->fault, FAULT_CONFLICT, "name",
                                         "there is a volume \"%s\" already", name)
                            : r;
}

int volume_create(Caller *caller, const Uuid *id, const char *name, int64_t size_mib, json_t **row) {
        return create_on(caller, NULL, id, name, size_mib, row);
}

int volume_record(Caller *caller, const Uuid *id, const char *verb, const Uuid *operation) {
        int r = db_exec(
                caller->service->db,
                SQL("INSERT INTO operations (id, organization_id, volume_id, verb, reason) VALUES ($1, $2, $3, $4, 'requested') ON CONFLICT DO NOTHING",
                    operation->text, organization_of(caller), id->text, verb));

        return r < 0 ? r
                     : db_exec(caller->service->db,
                               SQL("UPDATE operations SET state = 'succeeded', started_at = now(), completed_at = now() WHERE id = $1",
                                   operation->text));
}

static int dismiss(const Caller *caller, const json_t *volume, Fault *fault) {
        Caller internal = { caller->service, .principal.organization = caller->principal.organization,
                            .is_internal = true };
        Uuid helper;

        int r = uuid_parse(field_text(volume, "owner_id"), &helper);
        if (r >= 0)
                r = sandbox_perform(&internal, &helper, "delete", NULL);
        if (r >= 0 || internal.fault.kind == FAULT_NOT_FOUND)
                return 0;
        *fault = internal.fault;
        return r;
}

/* Transfers that are under way may end first. A volume that is missing or still busy is for the transaction
 * to report. */
static int evict_helper(Caller *caller, const char *id) {
        WaitList *locks = &caller->service->locks;
        auto_json json_t *volume = NULL;
        auto_waiter Waiter lock;

        waiter_lock(&lock, locks, id);
        int r = db_row(
                caller->service->db, &volume,
                SQL("SELECT * FROM volume_status WHERE id = $1 AND organization_id = $2 AND owner_api = 'volume'",
                    id, organization_of(caller)));
        for (usec_t deadline = after(EVICTION_TIMEOUT); r > 0 && monotonic() < deadline;
             task_sleep(50 * MSEC))
                if (wait_list_count(locks, FORMAT(USE_KEY, id)) == 0)
                        return dismiss(caller, volume, &caller->fault);
        return MIN(r, 0);
}

static int grow(void *userdata) {
        const Change *change = userdata;
        Caller *caller = change->caller;
        Db *db = caller->service->db;
        auto_json json_t *volume = NULL, *owner = NULL,
                         *input = json_pack("{ss sI}", "volume", change->id->text, "size_mib",
                                            (json_int_t) change->size_mib);

        int r = idempotency_claim(caller, change->operation);
        if (r != 0)
                return r;

        r = volume_lock(caller, change->id, &volume);
        if (r < 0)
                return r;
        if (change->size_mib < field_int(volume, "size_mib"))
                return fail_field(&caller->fault, FAULT_INVALID, "size_gib",
                                  "a volume can only grow, and this one has %lld MiB",
                                  (long long) field_int(volume, "size_mib"));

        r = db_row(db, &owner,
                   SQL("SELECT id, organization_id FROM sandboxes WHERE id = $1 FOR NO KEY UPDATE",
                       field_text(volume, "owner_id")));
        if (r >= 0)
                r = admit_volume(caller, field_text(volume, "node_id"), change->id, change->size_mib);
        if (r >= 0)
                r = db_exec(db, SQL("UPDATE volumes SET size_mib = $2 WHERE id = $1", change->id->text,
                                    change->size_mib));
        if (r < 0 || !owner)
                return r < 0 ? r : volume_record(caller, change->id, "update", change->operation);

        r = operation_enqueue(db, change->operation, owner, "grow", "requested", input);
        return r < 0 ? r
                     : db_exec(db, SQL("UPDATE operations SET volume_id = $2 WHERE id = $1",
                                       change->operation->text, change->id->text));
}

int volume_grow(Caller *caller, const Uuid *id, int64_t size_mib, Uuid *operation) {
        *operation = uuid_new();
        return db_transact(caller->service->db, grow,
                           &(Change) { caller, id, .size_mib = size_mib, .operation = operation });
}

static int delete(void *userdata) {
        const Change *change = userdata;
        Caller *caller = change->caller;
        auto_json json_t *volume = NULL;

        int r = idempotency_claim(caller, change->operation);
        if (r != 0)
                return r;

        r = volume_lock(caller, change->id, &volume);
        if (r < 0)
                return r;
        if (field(volume, "owner_id"))
                return refuse_in_use(caller, volume, "; delete that first");

        r = db_exec(caller->service->db,
                    SQL("UPDATE volumes SET deleted_at = now() WHERE id = $1", change->id->text));
        return r < 0 ? r : volume_record(caller, change->id, "delete", change->operation);
}

int volume_delete(Caller *caller, const Uuid *id, Uuid *operation) {
        int r = evict_helper(caller, id->text);

        *operation = uuid_new();
        return r < 0 ? r
                     : db_transact(caller->service->db, delete,
                                   &(Change) { caller, id, .operation = operation });
}

/* Returns 0, and an empty ID, for a volume that is still to be made. */
static int identify(Caller *caller, const json_t *mount, Uuid *ret) {
        auto_json json_t *row = NULL;

        *ret = (Uuid) {};
        if (field(mount, "id"))
                return uuid_parse(field_text(mount, "id"), ret) < 0
                               ? fail_field(&caller->fault, FAULT_INVALID, "volume_mounts",
                                            "volume_id must be a UUID")
                               : 0;
        if (field(mount, "size_mib"))
                return 0;

        int r = db_row(caller->service->db, &row,
                       SQL("SELECT id FROM volume_status WHERE organization_id = $1 AND name = $2",
                           organization_of(caller), field_text(mount, "name")));
        if (r == 0)
                return fail_field(&caller->fault, FAULT_NOT_FOUND, "volume_mounts",
                                  "there is no volume \"%.128s\"", field_text_or(mount, "name", ""));
        return r < 0 ? r : uuid_parse(field_text(row, "id"), ret);
}

static bool is_below(const char *path, const char *directory) {
        return startswith(FORMAT("%s/", path),
                          FORMAT("%s%s", directory, directory[strlen(directory) - 1] == '/' ? "" : "/"));
}

static int check_paths(Caller *caller, const json_t *wanted) {
        for_each_item(mount, wanted) {
                const char *path = field_text_or(mount, "path", ""), *closed = FORMAT("%s/", path);
                bool is_bad = path[0] != '/' || !path[1] || strlen(path) > 255 || strstr(path, "//") ||
                              strstr(closed, "/./") || strstr(closed, "/../") || is_below(path, "/dev") ||
                              is_below(path, "/proc") || is_below(path, "/sys");

                for_each_item(other, wanted)
                        is_bad = is_bad ||
                                 (other != mount && is_below(field_text_or(other, "path", ""), path));
                if (is_bad)
                        return fail_field(
                                &caller->fault, FAULT_INVALID, "volume_mounts",
                                "a volume cannot go at \"%.255s\": it needs a plain, absolute path, outside /dev, /proc, /sys and the other volumes",
                                path);
        }
        return 0;
}

int volumes_prepare(Caller *caller, const json_t *wanted) {
        if (json_array_size(wanted) > VOLUMES_MAX)
                return fail_field(&caller->fault, FAULT_INVALID, "volume_mounts",
                                  "a sandbox can have %d volumes", VOLUMES_MAX);

        int r = check_paths(caller, wanted);
        for_each_item(mount, wanted) {
                Uuid id = {};

                if (r >= 0 && !caller->is_internal && !field_bool(mount, "read_only"))
                        r = identify(caller, mount, &id);
                if (r >= 0 && id.text[0])
                        r = evict_helper(caller, id.text);
        }
        return r;
}

static int reserve(Caller *caller, const json_t *mount, const char *node, json_t *mounts) {
        auto_json json_t *volume = NULL;
        bool is_copy = field_bool(mount, "read_only");
        Uuid id;

        int r = identify(caller, mount, &id);
        if (r >= 0 && !id.text[0]) {
                id = uuid_new();
                r = create_on(caller, node, &id, field_text(mount, "name"), field_int(mount, "size_mib"),
                              &volume);
        } else if (r >= 0)
                r = volume_lock(caller, &id, &volume);
        if (r < 0)
                return r;

        for_each_item(earlier, mounts)
                if (field_is(earlier, "id", id.text))
                        return fail_field(&caller->fault, FAULT_INVALID, "volume_mounts",
                                          "a sandbox can mount a volume only once");
        if (field(volume, "owner_id") && !is_copy)
                return refuse_in_use(caller, volume, ", and only one sandbox at a time can write to it");
        return json_array_append_new(mounts, json_merge(json_pick(volume, "id", "name", "size_mib"),
                                                        json_pack("{sO sb}", "path", field(mount, "path"),
                                                                  "read_only", is_copy))) < 0
                       ? -ENOMEM
                       : 0;
}

int volumes_reserve(Caller *caller, const json_t *wanted, const char *node, json_t **ret_mounts) {
        int r = 0;

        *ret_mounts = json_array_size(wanted) > 0 ? json_array() : NULL;
        for_each_item(mount, wanted)
                if (r >= 0)
                        r = field_bool(mount, "is_scratch") ? json_array_append(*ret_mounts, mount)
                                                            : reserve(caller, mount, node, *ret_mounts);
        return r;
}

int volumes_assign(Caller *caller, const Uuid *sandbox, const json_t *mounts) {
        int r = 0;

        for_each_item(mount, mounts)
                if (r >= 0 && !field_bool(mount, "read_only") && !field_bool(mount, "is_scratch"))
                        r = db_exec(caller->service->db,
                                    SQL("UPDATE volumes SET last_owner_id = $2 WHERE id = $1",
                                        field_text(mount, "id"), sandbox->text));
        return r;
}

static int make_helper(VolumeAccess *access, const Uuid *id, bool is_copy) {
        auto_json json_t *spec = json_pack(
                "{ss ss s{} s{} s{} so s[{ss ss sb}]}", "api", "volume", "template", "seed", "env",
                "metadata", "resources", "auto_lifecycle", idle_policy_from_shorthand(HELPER_IDLE_TIME, "delete"),
                "volumes", "id", id->text, "path", "/mnt/volume", "read_only", is_copy);

        int r = spec ? sandbox_create_and_wait(access->caller, spec, &access->sandbox) : -ENOMEM;
        access->slot = 0;
        access->is_temporary = r >= 0 && is_copy;
        return r;
}

/* Returns 1 if a hidden sandbox was in the way, and is gone now. */
static int try_to_enter(VolumeAccess *access, const Uuid *id, bool writes) {
        Caller *caller = access->caller;
        auto_json json_t *volume = NULL, *owner = NULL;

        int r = volume_load(caller, id, &volume);
        if (r < 0 || uuid_parse(field_text(volume, "owner_id"), &access->sandbox) < 0)
                return r < 0 ? r : make_helper(access, id, false);

        for (size_t i = 0; i < VOLUMES_MAX; i++)
                if (field_is(json_array_get(field(volume, "owner_mounts"), i), "id", id->text))
                        access->slot = (int) i;

        r = sandbox_await_running(caller, &access->sandbox, USE_ACCESS, &owner);
        if (r >= 0 || (caller->fault.kind != FAULT_CONFLICT && caller->fault.kind != FAULT_NOT_FOUND))
                return r;

        caller->fault = (Fault) {};
        if (field_is(volume, "owner_api", "volume") || streq(sandbox_destination(owner), "deleting"))
                return dismiss(caller, volume, &caller->fault) < 0 ? FAULTED : 1;
        return writes ? refuse_in_use(
                                caller, volume,
                                ", which is not running; until it runs or is deleted, the volume can only be read")
                      : make_helper(access, id, true);
}

int volume_open(VolumeAccess *access, Caller *caller, const Uuid *id, bool writes) {
        auto_waiter Waiter lock;
        int r = 1;

        *access = (VolumeAccess) { .caller = caller };
        caller->is_internal = true;
        waiter_lock(&lock, &caller->service->locks, id->text);
        for (int tries = 0; r > 0; tries++)
                r = tries < ENTRY_TRIES ? try_to_enter(access, id, writes) : refuse_restless(caller);
        if (r >= 0)
                waiter_join(&access->entry, &caller->service->locks,
                            text_set(access->key, USE_KEY, id->text));
        return r;
}

void volume_close(VolumeAccess *access) {
        Uuid operation;

        waiter_leave(&access->entry);
        if (access->is_temporary)
                (void) sandbox_enqueue(
                        &(Caller) { access->caller->service,
                                    .principal.organization = access->caller->principal.organization,
                                    .is_internal = true },
                        &access->sandbox, "delete", NULL, &operation);
}
