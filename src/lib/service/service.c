/* service.c: see service.h. */
#include "lib/service/service.h"

#include <inttypes.h>

#include "lib/model/idle_policy.h"
#include "lib/service/network/egress.h"
#include "lib/task/stopwatch.h"

#define QUEUED_OPERATIONS_MAX 64
#define STREAMS_MAX 512
#define OPERATION_TIMEOUT HOUR

int idempotency_claim(Caller *caller, Uuid *id) {
        auto_json json_t *earlier = NULL;
        if (!caller->is_idempotent)
                return 0;

        int r = db_exec(
                caller->service->db,
                SQL("INSERT INTO idempotency_keys (organization_id, key_hash, request_hash, resource_id) "
                    "VALUES ($1, $2, $3, $4) ON CONFLICT (organization_id, key_hash) DO UPDATE "
                    " SET request_hash = $3, resource_id = $4, result = NULL, created_at = now() "
                    " WHERE idempotency_keys.created_at < now() - interval '24 hours'",
                    organization_of(caller), caller->idempotency_key.text, caller->request.text, id->text));
        if (r != 0)
                return MIN(r, 0);

        r = db_row(caller->service->db, &earlier,
                   SQL("SELECT * FROM idempotency_keys WHERE organization_id = $1 AND key_hash = $2",
                       organization_of(caller), caller->idempotency_key.text));
        if (r < 0)
                return r;
        if (!field_is(earlier, "request_hash", caller->request.text))
                return fail(&caller->fault, FAULT_KEY_REUSED,
                            "this Idempotency-Key was used for a different request; send a new key");

        r = uuid_parse(field_text(earlier, "resource_id"), id);
        return r < 0 ? r : 1;
}

int group_claim(Caller *caller, Uuid *group) {
        int r = idempotency_claim(caller, group);

        return r != 0 ? r
                      : db_exec(caller->service->db,
                                SQL("SELECT FROM operations WHERE group_id = $1 LIMIT 1", group->text));
}

int group_load(Caller *caller, const Uuid *group, json_t **rows) {
        return db_rows(
                caller->service->db, rows,
                SQL("SELECT id, sandbox_id FROM operations WHERE group_id = $1 AND organization_id = $2 ORDER BY position",
                    group->text, organization_of(caller)));
}

bool stream_has_room(const Caller *caller, const char *sandbox) {
        return wait_list_count(&caller->service->streams, sandbox) < STREAMS_MAX;
}

int stream_reserve(Caller *caller, const char *sandbox, Waiter *entry) {
        if (!stream_has_room(caller, sandbox))
                return fail(&caller->fault, FAULT_RATE_LIMITED, "there are %d such streams open already",
                            STREAMS_MAX);

        waiter_join(entry, &caller->service->streams, sandbox);
        return 0;
}

int sandbox_load(Caller *caller, const Uuid *id, json_t **row) {
        int r = db_row(caller->service->db, row,
                       SQL("SELECT *, " PENDING_VERBS " FROM sandboxes "
                           "WHERE id = $1 AND organization_id = $2 AND state <> 'deleted' "
                           " AND (api IN ('native', 'e2b') OR $3)",
                           id->text, organization_of(caller), caller->is_internal));
        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such sandbox") : MIN(r, 0);
}

int sandbox_lock(Caller *caller, const Uuid *id, json_t **row) {
        int r = db_queue(caller->service->db,
                         SQL("SELECT FROM sandboxes WHERE id = $1 AND organization_id = $2 FOR NO KEY UPDATE",
                             id->text, organization_of(caller)));
        return r < 0 ? r : sandbox_load(caller, id, row);
}

typedef struct Request {
        Caller *caller;
        Uuid sandbox, operation;
        const Uuid *group;
        const char *verb;
        const json_t *input;
        usec_t timeout;
} Request;

static int submit(Request *request, int (*body)(void *request), Uuid *ret_operation) {
        request->operation = uuid_new();

        int r = db_transact(request->caller->service->db, body, request);
        *ret_operation = request->operation;
        return MIN(r, 0);
}

static int admit_growth(Caller *caller, const json_t *sandbox, int64_t disk_mib) {
        if (disk_mib < field_int(sandbox, "disk_mib"))
                return fail_field(&caller->fault, FAULT_INVALID, "disk_mib",
                                  "a disk can only grow, and this one has %" PRId64 " MiB",
                                  field_int(sandbox, "disk_mib"));
        return admit(caller->service->db, holder_of(sandbox), (Shape) { .disk_mib = disk_mib },
                     &caller->fault);
}

int sandbox_lock_queue(Caller *caller, const Uuid *id, const char *verb, json_t **row) {
        int r = sandbox_lock(caller, id, row);
        const json_t *pending = field(*row, "pending");

        /* A first delete gets in however long the queue is. */
        if (r >= 0 && json_array_size(pending) >= QUEUED_OPERATIONS_MAX &&
            (!streq(verb, "delete") || array_has_text(pending, "delete")))
                return fail(&caller->fault, FAULT_RATE_LIMITED,
                            "the sandbox has %d operations queued already", QUEUED_OPERATIONS_MAX);
        return r;
}

/* A reset to the template's default arrives as that policy. */
static int hold_new_policy(Caller *caller, const json_t *sandbox, const json_t *policy) {
        return json_equal(policy, field(field(field(sandbox, "manifest"), "defaults"), "network_policy"))
                       ? network_policy_hold_inherited(caller, policy)
                       : network_policy_hold_references(caller, policy, "network_policy");
}

static int enqueue_claimed(const Request *request) {
        Caller *caller = request->caller;
        Db *db = caller->service->db;
        auto_json json_t *row = NULL;

        int r = sandbox_lock_queue(caller, &request->sandbox, request->verb, &row);
        if (r < 0)
                return r;

        if (streq(request->verb, "delete"))
                r = db_exec(
                        db,
                        SQL("UPDATE operations SET state = 'canceled', completed_at = now(), updated_at = now() "
                            "WHERE sandbox_id = $1 AND verb = 'create' AND started_at IS NULL "
                            " AND completed_at IS NULL",
                            request->sandbox.text));
        else if (STR_IN_SET(request->verb, "wake", "restore", "start"))
                r = admit_to_memory(db, row, &caller->fault);
        else if (streq(request->verb, "grow"))
                r = admit_growth(caller, row, field_int(request->input, "size_mib"));
        else
                r = hold_new_policy(caller, row, field(request->input, "network_policy"));

        return r < 0 ? r
                     : operation_enqueue_in(db, request->group, &request->operation, row, request->verb,
                                            "requested", request->input);
}

static int enqueue(void *userdata) {
        Request *request = userdata;

        int r = idempotency_claim(request->caller, &request->operation);
        return r != 0 ? r : enqueue_claimed(request);
}

int sandbox_enqueue(Caller *caller, const Uuid *id, const char *verb, const json_t *input,
                    Uuid *ret_operation) {
        return submit(&(Request) { .caller = caller, .sandbox = *id, .verb = verb, .input = input }, enqueue,
                      ret_operation);
}

int operation_await_success(Caller *caller, const Uuid *operation, json_t **row) {
        int r = operation_await(caller, operation, after(OPERATION_TIMEOUT), row);

        if (r < 0 || field_is(*row, "state", "succeeded"))
                return r;
        if (!field(*row, "completed_at"))
                return fail(&caller->fault, FAULT_UNAVAILABLE,
                            "the operation is accepted, and has not ended yet");
        return fail(&caller->fault, field_is(*row, "error_code", "conflict") ? FAULT_CONFLICT : FAULT_RUNTIME,
                    "%s", field_text_or(*row, "error_message", "the sandbox was deleted meanwhile"));
}

int sandbox_perform(Caller *caller, const Uuid *id, const char *verb, const json_t *input) {
        auto_json json_t *row = NULL;
        Uuid operation;

        int r = sandbox_enqueue(caller, id, verb, input, &operation);
        return r < 0 ? r : operation_await_success(caller, &operation, &row);
}

static int delete_each(void *userdata) {
        Request *batch = userdata;

        int r = group_claim(batch->caller, &batch->operation);
        if (r != 0)
                return r;

        for_each_text(id, batch->input) {
                Request one = { batch->caller, .operation = uuid_new(), .group = &batch->operation,
                                .verb = "delete" };

                r = uuid_parse(id, &one.sandbox);
                if (r >= 0)
                        r = enqueue_claimed(&one);
                if (r < 0 && batch->caller->fault.kind != FAULT_NOT_FOUND)
                        return r;
                batch->caller->fault = (Fault) {};
        }
        return 0;
}

int sandboxes_delete(Caller *caller, const json_t *ids, Uuid *ret_group) {
        return submit(&(Request) { .caller = caller, .input = ids }, delete_each, ret_group);
}

static int set_timeout(void *userdata) {
        Request *request = userdata;
        Caller *caller = request->caller;
        auto_json json_t *row = NULL;

        int r = idempotency_claim(caller, &request->sandbox);
        if (r != 0)
                return r;

        r = sandbox_lock(caller, &request->sandbox, &row);
        if (r < 0)
                return r;

        json_t *policy = field(row, "auto_lifecycle"), *stage = idle_policy_single_stage(policy);
        if (!stage)
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "the sandbox's policy is not a single access-idle suspend or delete; "
                            "change its auto_lifecycle with PATCH");
        if (json_object_set_new(stage, "at", json_sprintf("%" PRId64 "s", request->timeout / SEC)) < 0)
                return -ENOMEM;

        return db_exec(
                caller->service->db,
                SQL("UPDATE sandboxes SET auto_lifecycle = $2, accessed_at = now(), idle_check_at = now(), "
                    " updated_at = now() WHERE id = $1 RETURNING pg_notify('idle_changed', '')",
                    request->sandbox.text, policy));
}

int sandbox_set_timeout(Caller *caller, const Uuid *id, usec_t timeout) {
        int r = db_transact(caller->service->db, set_timeout,
                            &(Request) { .caller = caller, .sandbox = *id, .timeout = timeout });
        return MIN(r, 0);
}

#define SELECT_OPERATION                                                                                                   \
        "SELECT *, CASE WHEN verb = 'fork' THEN (SELECT jsonb_agg(jsonb_build_object('id', id, 'sandbox_id', sandbox_id) " \
        " ORDER BY position) FROM operations AS child WHERE group_id = operations.id) END AS children FROM operations "

int operation_load(Caller *caller, const Uuid *id, json_t **row) {
        int r = db_row(caller->service->db, row,
                       SQL(SELECT_OPERATION "WHERE id = $1 AND organization_id = $2", id->text,
                           organization_of(caller)));
        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such operation") : MIN(r, 0);
}

int await_worker(Waiter *watcher, usec_t deadline) {
        IN_STAGE(STAGE_WORKER);

        return waiter_wait(watcher, deadline);
}

int operation_await(Caller *caller, const Uuid *id, usec_t deadline, json_t **row) {
        Uuid sandbox;

        int r = operation_load(caller, id, row);
        if (r < 0 || uuid_parse(field_text(*row, "sandbox_id"), &sandbox) < 0)
                return r;

        /* It may have ended between that look and this one, so the first wait is skipped. */
        auto_waiter Waiter watcher;
        waiter_join(&watcher, &caller->service->watchers, sandbox.text);
        watcher.signalled = monotonic() < deadline;

        /* It is accepted, so a database that has gone since is no reason to fail the request. */
        while (!field(*row, "completed_at") && await_worker(&watcher, deadline) >= 0)
                if (db_row(caller->service->db, row, SQL(SELECT_OPERATION "WHERE id = $1", id->text)) < 0)
                        break;
        stopwatch_add_operation(field(*row, "stages"));
        return 0;
}
