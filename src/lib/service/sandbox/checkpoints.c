/* checkpoints.c: see checkpoints.h. */
#include "lib/service/sandbox/checkpoints.h"

#include "lib/model/checkpoint.h"
#include "lib/service/guest/guest_call.h"

#define REQUESTED_MAX 100 /* For one sandbox, beside its periodic ones. */

/* A name may be taken again after a failure, so the newest counts. */
#define SELECT_CHECKPOINT                                                                                               \
        "SELECT checkpoints.*, template, template_digest FROM checkpoints JOIN sandboxes ON sandboxes.id = sandbox_id " \
        "WHERE organization_id = $1 AND (checkpoints.id = $3 AND sandbox_id = coalesce($2, sandbox_id) "                \
        " OR sandbox_id = $2 AND checkpoints.name = $4) ORDER BY checkpoints.id DESC LIMIT 1"

typedef struct Request {
        Caller *caller;
        const Uuid *sandbox;
        const char *name, *type, *verb;
        const json_t *input;
        Uuid operation;
} Request;

static int submit(Request *request, int (*body)(void *request), Uuid *ret_operation) {
        request->operation = uuid_new();

        int r = db_transact(request->caller->service->db, body, request);
        *ret_operation = request->operation;
        return MIN(r, 0);
}

static int lock_without_volumes(Caller *caller, const Uuid *sandbox, const char *verb, json_t **row) {
        int r = sandbox_lock_queue(caller, sandbox, verb, row);

        if (r >= 0 && field(*row, "volumes"))
                return fail(
                        &caller->fault, FAULT_INVALID,
                        "a sandbox that has volumes cannot be forked or checkpointed, since a volume has one owner and one past");
        return r;
}

int capture_admit(Caller *caller, const Uuid *sandbox, const char *verb, json_t **row) {
        int r = lock_without_volumes(caller, sandbox, verb, row);

        return r < 0 ? r : sandbox_admit_use(caller, sandbox, USE_ACCESS, row);
}

static int create(void *userdata) {
        Request *request = userdata;
        Caller *caller = request->caller;
        auto_json json_t *sandbox = NULL, *others = NULL;

        int r = idempotency_claim(caller, &request->operation);
        if (r != 0)
                return r;

        r = capture_admit(caller, request->sandbox, "checkpoint", &sandbox);
        if (r >= 0)
                r = db_row(caller->service->db, &others,
                           SQL("SELECT count(*), bool_or(name = $2) AS has_name FROM checkpoints "
                               "WHERE sandbox_id = $1 AND NOT is_periodic AND state <> 'failed' AND id <> $3",
                               request->sandbox->text, request->name, request->operation.text));
        if (r < 0)
                return r;
        if (field_bool(others, "has_name"))
                return fail_field(&caller->fault, FAULT_CONFLICT, "name",
                                  "the sandbox has a checkpoint \"%s\" already", request->name);
        if (field_int(others, "count") >= REQUESTED_MAX)
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "the sandbox has %d checkpoints already; delete one", REQUESTED_MAX);
        return checkpoint_enqueue(caller->service->db, &request->operation, sandbox, request->type,
                                  request->name, false);
}

int checkpoint_create(Caller *caller, const Uuid *sandbox, const char *type, const char *name, Uuid *ret) {
        return submit(&(Request) { caller, sandbox, .name = name, .type = type }, create, ret);
}

static int find(Caller *caller, const Uuid *sandbox, const char *reference, bool holds, json_t **row) {
        Uuid id;
        const char *uuid = uuid_parse(reference, &id) >= 0 ? id.text : NULL;

        int r = db_row(caller->service->db, row,
                       SQL(holds ? SELECT_CHECKPOINT " FOR KEY SHARE OF checkpoints" : SELECT_CHECKPOINT,
                           organization_of(caller), sandbox ? sandbox->text : NULL, uuid,
                           uuid ? NULL : reference));
        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND,
                             "there is no checkpoint \"%s\"; a sandbox's /snapshots lists them", reference)
                      : MIN(r, 0);
}

int checkpoint_load(Caller *caller, const Uuid *sandbox, const char *reference, json_t **row) {
        return find(caller, sandbox, reference, false, row);
}

int checkpoint_hold(Caller *caller, const Uuid *sandbox, const char *reference, json_t **row) {
        int r = find(caller, sandbox, reference, true, row);

        if (r >= 0 && !field_is(*row, "state", "ready"))
                return fail(&caller->fault, FAULT_CONFLICT, "the checkpoint %s",
                            field_is(*row, "state", "failed") ? "failed, and holds nothing"
                                                              : "is still being made");
        return r;
}

int checkpoint_delete(Caller *caller, const Uuid *sandbox, const char *reference) {
        auto_json json_t *row = NULL;

        int r = checkpoint_load(caller, sandbox, reference, &row);
        return r < 0 ? r
                     : db_exec(caller->service->db,
                               SQL("DELETE FROM checkpoints WHERE id = $1", field_text(row, "id")));
}

static int roll_back(void *userdata) {
        Request *request = userdata;
        Caller *caller = request->caller;
        auto_json json_t *sandbox = NULL, *checkpoint = NULL;

        int r = idempotency_claim(caller, &request->operation);
        if (r != 0)
                return r;

        r = sandbox_lock_queue(caller, request->sandbox, request->verb, &sandbox);
        if (r >= 0)
                r = checkpoint_hold(caller, request->sandbox, request->name, &checkpoint);
        if (r >= 0 && streq(request->verb, "rollback_and_wake"))
                r = admit_to_memory(caller->service->db, sandbox, &caller->fault);
        if (r < 0)
                return r;

        auto_json json_t *input = json_pack("{sO sb}", "capture", field(checkpoint, "id"), "with_memory",
                                            field_is(checkpoint, "type", "full"));
        return input ? operation_enqueue(caller->service->db, &request->operation, sandbox, request->verb,
                                         "requested", input)
                     : -ENOMEM;
}

int sandbox_roll_back(Caller *caller, const Uuid *sandbox, const char *reference, bool wakes,
                      Uuid *ret_operation) {
        return submit(&(Request) { caller, sandbox, .name = reference,
                                   .verb = wakes ? "rollback_and_wake" : "rollback" },
                      roll_back, ret_operation);
}

static int set_policy(void *userdata) {
        Request *request = userdata;
        auto_json json_t *sandbox = NULL;

        int r = idempotency_claim(request->caller, &request->operation);
        if (r != 0)
                return r;

        r = lock_without_volumes(request->caller, request->sandbox, request->verb, &sandbox);
        return r < 0 ? r
                     : operation_enqueue(request->caller->service->db, &request->operation, sandbox,
                                         request->verb, "requested", request->input);
}

int sandbox_set_checkpoint_policy(Caller *caller, const Uuid *sandbox, const json_t *policy,
                                  Uuid *ret_operation) {
        return submit(&(Request) { caller, sandbox, .verb = policy ? "enable_snapshots" : "disable_snapshots",
                                   .input = policy },
                      set_policy, ret_operation);
}
