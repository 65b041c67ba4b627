/* contents.c: finds or makes the sandbox through which a volume's files are reached. */
#include "lib/service/volume/contents.h"

#include "lib/agent/protocol.h"
#include "lib/model/idle_policy.h"
#include "lib/service/guest/guest_call.h"
#include "lib/service/sandbox/create.h"
#include "lib/service/volume/volumes.h"

#define HELPER_IDLE_TIME (15 * SEC)
#define EVICTION_TIMEOUT (30 * SEC)
#define OPEN_TRIES 3
#define USE_KEY "in %s"

/* Returns when the owner is gone. */
static int delete_owner(Caller *caller, const json_t *volume) {
        Caller internal = internal_caller(caller);
        Uuid helper;

        int r = uuid_parse(field_text(volume, "owner_id"), &helper);
        if (r >= 0)
                r = sandbox_perform(&internal, &helper, VERB_DELETE, NULL);
        if (r >= 0 || internal.fault.kind == FAULT_NOT_FOUND)
                return 0;
        caller->fault = internal.fault;
        return r;
}

int volume_evict_helper(Caller *caller, const Uuid *id) {
        WaitList *locks = &caller->service->locks;
        auto_json json_t *volume = NULL;
        auto_waiter Waiter lock;

        waiter_lock(&lock, locks, id->text);
        int r = db_row(caller->service->db, &volume,
                       SQL("SELECT *, owner_id AS visible_owner_id FROM volume_status "
                           "WHERE id = $1 AND organization_id = $2 AND owner_api = 'volume'",
                           id->text, organization_of(caller)));
        for (usec_t deadline = after(EVICTION_TIMEOUT); r > 0 && monotonic() < deadline;
             task_sleep(50 * MSEC))
                if (wait_list_count(locks, FORMAT(USE_KEY, id->text)) == 0)
                        return delete_owner(caller, volume);
        return MIN(r, 0);
}

static int make_helper(VolumeAccess *access, const Uuid *id, bool is_copy) {
        auto_spec SandboxSpec spec = { SANDBOX_VOLUME, .template = "seed" };

        spec.auto_lifecycle = spec_own(&spec, idle_policy_from_shorthand(HELPER_IDLE_TIME, "delete"));
        spec.volumes = spec_own(&spec, json_pack("[{ss ss sb}]", "id", id->text, "path", "/mnt/volume",
                                                 "read_only", is_copy));

        int r = sandbox_create_and_wait(access->caller, &spec, &access->sandbox);
        access->slot = 0;
        access->is_temporary = r >= 0 && is_copy;
        return r;
}

/* Returns 1 if the owner could not run and has been deleted, so that another try may succeed. */
static int try_to_open(VolumeAccess *access, const Uuid *id, bool writes) {
        Caller *caller = access->caller;
        auto_json json_t *volume = NULL;
        auto_sandbox Sandbox owner = {};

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
        if (volume_has_helper(volume) || owner.queue.destination == STATE_DELETED)
                return delete_owner(caller, volume) < 0 ? FAULTED : 1;
        return writes ? volume_refuse_in_use(caller, volume,
                                             ", which is not running; "
                                             "until it runs or is deleted, the volume can only be read")
                      : make_helper(access, id, true);
}

int volume_open(VolumeAccess *access, Caller *caller, const Uuid *id, bool writes) {
        auto_waiter Waiter lock;
        int r = 1;

        *access = (VolumeAccess) { .caller = caller };
        caller->is_internal = true;
        waiter_lock(&lock, &caller->service->locks, id->text);
        for (int tries = 0; r > 0; tries++)
                r = tries < OPEN_TRIES ? try_to_open(access, id, writes) : refuse_restless(caller);
        if (r >= 0)
                waiter_join(&access->entry, &caller->service->locks,
                            text_set(access->key, USE_KEY, id->text));
        return r;
}

void volume_close(VolumeAccess *access) {
        Uuid operation;

        waiter_leave(&access->entry);
        if (!access->is_temporary)
                return;

        Caller internal = internal_caller(access->caller);
        (void) sandbox_enqueue(&internal, &access->sandbox, VERB_DELETE, NULL, &operation);
}
