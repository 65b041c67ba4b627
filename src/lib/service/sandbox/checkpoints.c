/* checkpoints.c: makes, finds and deletes checkpoints, and queues rollbacks to them. */
#include "lib/service/sandbox/checkpoints.h"

#include "lib/model/admission.h"
#include "lib/service/sandbox/capture.h"

#define REQUESTED_MAX 100 /* For one sandbox, beside its periodic ones. */

#define SELECT_CHECKPOINTS                                                                                   \
        "SELECT checkpoints.*, template, template_digest "                                                   \
        "FROM checkpoints JOIN sandboxes ON sandboxes.id = sandbox_id "

/* A name may be taken again after a failure, so the newest counts. */
#define SELECT_CHECKPOINT                                                                                    \
        SELECT_CHECKPOINTS                                                                                   \
        "WHERE" SANDBOX_IN_SCOPE(                                                                            \
                1, 2) "AND (checkpoints.id = $4 AND sandbox_id = coalesce($3, sandbox_id) "                  \
                      " OR sandbox_id = $3 AND checkpoints.name = $5) ORDER BY checkpoints.id DESC LIMIT 1"

static int queue_checkpoint(Caller *caller, const Uuid *id, void *userdata) {
        NewCheckpoint *checkpoint = userdata;
        auto_sandbox Sandbox sandbox = {};
        auto_json json_t *others = NULL;

        int r = capture_admit(caller, checkpoint->sandbox, VERB_CHECKPOINT, &sandbox);
        if (r >= 0)
                r = admit_capture(caller->service->db, &sandbox, &caller->fault);
        if (r >= 0)
                r = db_row(caller->service->db, &others,
                           SQL("SELECT count(*), bool_or(name = $2) AS has_name FROM checkpoints "
                               "WHERE sandbox_id = $1 AND NOT is_periodic AND state <> 'failed' AND id <> $3",
                               sandbox.id.text, checkpoint->name, id->text));
        if (r < 0)
                return r;
        if (field_bool(others, "has_name"))
                return fail_field(&caller->fault, FAULT_CONFLICT, "name",
                                  "the sandbox has a checkpoint \"%s\" already", checkpoint->name);
        if (field_int(others, "count") >= REQUESTED_MAX)
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "the sandbox has %d checkpoints already; delete one", REQUESTED_MAX);

        checkpoint->id = *id;
        return checkpoint_queue(caller->service->db, checkpoint);
}

int checkpoint_create(Caller *caller, const Uuid *sandbox, CheckpointType type, const char *name, Uuid *ret) {
        return operation_submit(caller, queue_checkpoint,
                                &(NewCheckpoint) { .sandbox = sandbox, .type = type, .name = name }, ret);
}

int checkpoints_list(Caller *caller, const Uuid *sandbox, const PageRequest *request, PageRows *ret) {
        int r = sandbox_require(caller, sandbox);
        if (r < 0)
                return r;

        return page_fetch(caller, request,
                          SQL(SELECT_CHECKPOINTS
                              "WHERE sandbox_id = $1 AND ($2::uuid IS NULL OR checkpoints.id < $2) "
                              "ORDER BY checkpoints.id DESC LIMIT $3",
                              sandbox->text, request->after, request->limit + 1),
                          ret);
}

static int find(Caller *caller, const Uuid *sandbox, const char *reference, bool holds, json_t **row) {
        Uuid id;
        const char *uuid = uuid_parse(reference, &id) >= 0 ? id.text : NULL;

        int r = db_row(caller->service->db, row,
                       SQL(holds ? SELECT_CHECKPOINT " FOR KEY SHARE OF checkpoints" : SELECT_CHECKPOINT,
                           CALLER_SCOPE(caller), sandbox ? sandbox->text : NULL, uuid,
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

typedef struct Rollback {
        const Uuid *sandbox;
        const char *reference;
        Verb verb;
} Rollback;

static int queue_rollback(Caller *caller, const Uuid *id, void *userdata) {
        const Rollback *rollback = userdata;
        auto_sandbox Sandbox sandbox = {};
        auto_json json_t *checkpoint = NULL;
        Db *db = caller->service->db;
        Uuid capture;

        int r = sandbox_lock_queue(caller, rollback->sandbox, rollback->verb, &sandbox);
        if (r >= 0)
                r = checkpoint_hold(caller, rollback->sandbox, rollback->reference, &checkpoint);
        if (r >= 0)
                r = uuid_parse(field_text(checkpoint, "id"), &capture);
        if (r >= 0 && verb_has(rollback->verb, VERB_WAKES))
                r = admit_wake(db, &sandbox, &caller->fault);
        if (r < 0)
                return r;

        auto_json json_t *input = capture_input(&capture, checkpoint_has_memory(checkpoint));
        return input ? operation_queue(db, &(NewOperation) { *id, &sandbox.id, rollback->verb,
                                                             REASON_REQUESTED, .input = input })
                     : -ENOMEM;
}

int sandbox_roll_back(Caller *caller, const Uuid *sandbox, const char *reference, bool wakes,
                      Uuid *ret_operation) {
        return operation_submit(
                caller, queue_rollback,
                &(Rollback) { sandbox, reference, wakes ? VERB_ROLLBACK_AND_WAKE : VERB_ROLLBACK },
                ret_operation);
}

static int queue_policy(Caller *caller, const Uuid *id, void *userdata) {
        NewOperation *operation = userdata;
        auto_sandbox Sandbox sandbox = {};

        operation->id = *id;
        int r = capture_lock(caller, operation->sandbox, operation->verb, &sandbox);
        return r < 0 ? r : operation_queue(caller->service->db, operation);
}

int sandbox_set_checkpoint_policy(Caller *caller, const Uuid *sandbox, const json_t *policy,
                                  Uuid *ret_operation) {
        NewOperation operation = { .sandbox = sandbox,
                                   .verb = policy ? VERB_ENABLE_SNAPSHOTS : VERB_DISABLE_SNAPSHOTS,
                                   .reason = REASON_REQUESTED,
                                   .input = policy };

        return operation_submit(caller, queue_policy, &operation, ret_operation);
}
