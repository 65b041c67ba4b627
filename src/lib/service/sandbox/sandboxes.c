/* sandboxes.c: loads and locks sandboxes, and admits the verbs that are asked of them. */
#include "lib/service/sandbox/sandboxes.h"

#include <inttypes.h>

#include "lib/model/admission.h"
#include "lib/model/idle_policy.h"
#include "lib/service/activity/admission.h"
#include "lib/service/idempotency.h"
#include "lib/service/network/references.h"
#include "lib/service/sandbox/within_bounds.h"

#define QUEUED_OPERATIONS_MAX 64

#define FROM_OWN_RECORD " FROM sandboxes WHERE id = $1 AND" SANDBOX_IN_SCOPE(2, 3)
#define FROM_OWN_SANDBOX FROM_OWN_RECORD "AND state <> 'deleted' AND (is_visible(api) OR $4)"

/* The columns with which db_cached_row() keeps a row of sandboxes. The row must have organization_id too. */
#define CACHED_WHILE_RUNNING " id AS cache_subject, sandbox_cache_msec(id, state, held_since) AS cache_msec"

static int require_found(Caller *caller, int count) {
        return count == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such sandbox") : MIN(count, 0);
}

int sandbox_load(Caller *caller, const Uuid *id, Sandbox *sandbox) {
        return require_found(caller, sandbox_fetch(caller->service->db, sandbox,
                                                   SQL("SELECT *, " PENDING_VERBS FROM_OWN_SANDBOX, id->text,
                                                       CALLER_SCOPE(caller), caller->is_internal)));
}

int sandbox_load_for_guest(Caller *caller, const Uuid *id, Sandbox *sandbox) {
        auto_json json_t *row = NULL;

        int r = db_cached_row(caller->service->db, &row,
                              SQL("SELECT " SANDBOX_SUMMARY_WITHOUT_ENV ", env, " PENDING_VERBS
                                  "," CACHED_WHILE_RUNNING FROM_OWN_SANDBOX,
                                  id->text, CALLER_SCOPE(caller), caller->is_internal));
        return r > 0 ? sandbox_decode(row, sandbox) : require_found(caller, r);
}

int sandbox_require(Caller *caller, const Uuid *id) {
        auto_json json_t *row = NULL;

        return require_found(
                caller, db_cached_row(caller->service->db, &row,
                                      SQL("SELECT organization_id," CACHED_WHILE_RUNNING FROM_OWN_SANDBOX,
                                          id->text, CALLER_SCOPE(caller), caller->is_internal)));
}

int sandbox_require_record(Caller *caller, const Uuid *id) {
        auto_json json_t *row = NULL;

        return require_found(caller,
                             db_cached_row(caller->service->db, &row,
                                           SQL("SELECT organization_id," CACHED_WHILE_RUNNING FROM_OWN_RECORD,
                                               id->text, CALLER_SCOPE(caller))));
}

int sandbox_refresh(Caller *caller, Sandbox *sandbox) {
        Uuid id = sandbox->id;

        int r = sandbox_fetch(caller->service->db, sandbox,
                              SQL("SELECT " SANDBOX_SUMMARY " FROM sandboxes WHERE id = $1", id.text));
        if (r == 0)
                sandbox->state = STATE_DELETED;
        return MIN(r, 0);
}

int sandbox_find_organization(Service *service, const char *id, Uuid *ret_id, Uuid *ret_organization) {
        auto_json json_t *row = NULL;

        int r = db_cached_row(service->db, &row,
                              SQL("SELECT id, organization_id," CACHED_WHILE_RUNNING " FROM sandboxes "
                                  "WHERE id = $1 AND state <> 'deleted' AND is_visible(api)",
                                  id));
        if (r <= 0)
                return r;

        r = uuid_parse(field_text(row, "id"), ret_id);
        if (r >= 0)
                r = uuid_parse(field_text(row, "organization_id"), ret_organization);
        return r < 0 ? r : 1;
}

/* Two statements, so that the queue is read as the lock's last holder left it. */
int sandbox_lock(Caller *caller, const Uuid *id, Sandbox *sandbox) {
        int r = db_queue(caller->service->db, SQL("SELECT FROM sandboxes "
                                                  "WHERE id = $1 AND" SANDBOX_IN_SCOPE(2, 3)
                                                  "FOR NO KEY UPDATE",
                                                  id->text, CALLER_SCOPE(caller)));
        return r < 0 ? r : sandbox_load(caller, id, sandbox);
}

int sandbox_lock_queue(Caller *caller, const Uuid *id, Verb verb, Sandbox *sandbox) {
        int r = sandbox_lock(caller, id, sandbox);
        if (r >= 0)
                r = activity_admit_operation(caller, id, verb);
        if (r < 0)
                return r;

        bool is_first_delete = verb == VERB_DELETE && !SET_HAS(sandbox->queue.verbs, VERB_DELETE);
        if (sandbox->queue.length >= QUEUED_OPERATIONS_MAX && !is_first_delete)
                return fail(&caller->fault, FAULT_RATE_LIMITED,
                            "the sandbox has %d operations queued already", QUEUED_OPERATIONS_MAX);
        return 0;
}

static int cancel_unstarted_create(Db *db, const Sandbox *sandbox) {
        return db_exec(
                db, SQL("UPDATE operations SET state = 'canceled', completed_at = now(), updated_at = now() "
                        "WHERE sandbox_id = $1 AND verb = 'create' AND started_at IS NULL "
                        " AND completed_at IS NULL",
                        sandbox->id.text));
}

static int admit_growth(Caller *caller, const Sandbox *sandbox, int64_t disk_mib) {
        if (disk_mib < sandbox->shape.disk_mib)
                return fail_field(&caller->fault, FAULT_INVALID, "disk_mib",
                                  "a disk can only grow, and this one has %" PRId64 " MiB",
                                  sandbox->shape.disk_mib);

        int r = sandbox_check_limit(caller, &sandbox->id, BOUND_DISK, disk_mib);
        return r < 0 ? r
                     : admit(caller->service->db, sandbox_as_consumer(sandbox),
                             (Shape) { .disk_mib = disk_mib }, &caller->fault);
}

/* A reset to the template's default arrives as that policy, and must not count as the caller's own choice. */
static int admit_network_policy(Caller *caller, const Sandbox *sandbox, const json_t *policy) {
        return json_equal(policy, field(field(sandbox->manifest, "defaults"), "network_policy"))
                       ? network_policy_hold_inherited(caller, policy)
                       : network_policy_hold_references(caller, policy, "network_policy");
}

static int admit_update(Caller *caller, const Sandbox *sandbox, const json_t *changes) {
        int r = sandbox_check_update(caller, sandbox, changes);

        return r < 0 ? r : admit_network_policy(caller, sandbox, field(changes, "network_policy"));
}

/* What must hold, or be done, in the transaction that queues the verb. */
static int prepare(Caller *caller, const Sandbox *sandbox, Verb verb, const json_t *input) {
        switch (verb) {
        case VERB_DELETE:
                return cancel_unstarted_create(caller->service->db, sandbox);
        case VERB_GROW:
                return field(input, "scratch") ? 0
                                               : admit_growth(caller, sandbox, field_int(input, "size_mib"));
        case VERB_UPDATE:
                return admit_update(caller, sandbox, input);
        case VERB_RESUME: /* Only a paused sandbox can be resumed, and that has its memory. */
                return 0;
        default:
                return verb_has(verb, VERB_WAKES) ? admit_wake(caller->service->db, sandbox, &caller->fault)
                                                  : 0;
        }
}

static int queue_verb(Caller *caller, const Uuid *id, void *userdata) {
        NewOperation *operation = userdata;
        auto_sandbox Sandbox sandbox = {};

        operation->id = *id;
        operation->reason = REASON_REQUESTED;

        int r = sandbox_lock_queue(caller, operation->sandbox, operation->verb, &sandbox);
        if (r >= 0)
                r = prepare(caller, &sandbox, operation->verb, operation->input);
        return r < 0 ? r : operation_queue(caller->service->db, operation);
}

int sandbox_enqueue(Caller *caller, const Uuid *id, Verb verb, const json_t *input, Uuid *ret_operation) {
        return operation_submit(caller, queue_verb,
                                &(NewOperation) { .sandbox = id, .verb = verb, .input = input },
                                ret_operation);
}

int sandbox_perform(Caller *caller, const Uuid *id, Verb verb, const json_t *input) {
        auto_operation Operation operation = {};
        Uuid operation_id;

        int r = sandbox_enqueue(caller, id, verb, input, &operation_id);
        return r < 0 ? r : operation_await_success(caller, &operation_id, &operation);
}

static int queue_deletes(Caller *caller, const Uuid *group, void *ids) {
        for_each_text(text, ids) {
                Uuid sandbox, operation = uuid_new();

                int r = uuid_parse(text, &sandbox);
                if (r >= 0)
                        r = queue_verb(
                                caller, &operation,
                                &(NewOperation) { .sandbox = &sandbox, .verb = VERB_DELETE, .group = group });
                if (r < 0 && caller->fault.kind != FAULT_NOT_FOUND)
                        return r;
                caller->fault = (Fault) {};
        }
        return 0;
}

int sandboxes_delete(Caller *caller, const json_t *ids, Uuid *ret_group) {
        return group_submit(caller, queue_deletes, (json_t *) ids, ret_group);
}

typedef struct TimeoutChange {
        Caller *caller;
        Uuid sandbox;
        usec_t timeout;
} TimeoutChange;

static int set_idle_timeout(void *userdata) {
        TimeoutChange *change = userdata;
        Caller *caller = change->caller;
        auto_sandbox Sandbox sandbox = {};

        int r = idempotency_claim(caller, &change->sandbox);
        if (r != 0)
                return r;

        r = sandbox_lock(caller, &change->sandbox, &sandbox);
        if (r >= 0)
                r = sandbox_check_limit(caller, &sandbox.id, BOUND_LIFETIME, change->timeout / SEC);
        if (r >= 0)
                r = activity_admit_change(caller, &sandbox.id);
        if (r < 0)
                return r;

        json_t *stage = idle_policy_single_stage(sandbox.auto_lifecycle);
        if (!stage)
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "the sandbox's policy is not a single access-idle suspend or delete; "
                            "change its auto_lifecycle with PATCH");
        if (json_object_set_new(stage, "at", json_sprintf("%" PRId64 "s", change->timeout / SEC)) < 0)
                return -ENOMEM;

        return db_exec(
                caller->service->db,
                SQL("UPDATE sandboxes SET auto_lifecycle = $2, accessed_at = now(), idle_check_at = now(), "
                    " updated_at = now() WHERE id = $1 RETURNING pg_notify('idle_changed', '')",
                    sandbox.id.text, sandbox.auto_lifecycle));
}

int sandbox_set_idle_timeout(Caller *caller, const Uuid *id, usec_t timeout) {
        int r = db_transact(caller->service->db, set_idle_timeout, &(TimeoutChange) { caller, *id, timeout });
        return MIN(r, 0);
}
