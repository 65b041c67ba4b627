/* operation.c: decodes a row of operations, and queues new ones. */
#include "lib/model/operation.h"

static const char *const reasons[] = {
        [REASON_REQUESTED] = "requested",
        [REASON_ACCESS] = "access",
        [REASON_IDLE] = "idle",
        [REASON_PERIODIC] = "periodic",
        [REASON_NODE_SHUTDOWN] = "node_shutdown",
        [REASON_NODE_STARTED] = "node_started",
        [REASON_NODE_DRAINED] = "node_drained",
        [REASON_NODE_LOST] = "node_lost",
        [REASON_OPERATION_FAILED] = "operation_failed",
        [REASON_VM_EXITED] = "vm_exited",
        [REASON_MEMORY_NOT_RESTORED] = "memory_not_restored",
};

static const char *const states[] = {
        [OPERATION_QUEUED] = "queued", [OPERATION_RUNNING] = "running",   [OPERATION_SUCCEEDED] = "succeeded",
        [OPERATION_FAILED] = "failed", [OPERATION_CANCELED] = "canceled",
};

const NameTable reason_names = NAME_TABLE(reasons, .may_grow = true);
const NameTable operation_state_names = NAME_TABLE(states, .may_grow = false);

const char *reason_name(Reason reason) {
        return reasons[reason];
}

const char *operation_state_name(OperationState state) {
        return states[state];
}

static const Column columns[] = {
        COLUMN(Operation, id, "id"),
        COLUMN(Operation, organization, "organization_id"),
        COLUMN(Operation, sandbox, "sandbox_id", NULLABLE),
        COLUMN(Operation, volume, "volume_id", NULLABLE),
        COLUMN(Operation, group, "group_id", NULLABLE),
        ENUM_COLUMN(Operation, verb, "verb", verb_names),
        COLUMN(Operation, verb_name, "verb"),
        ENUM_COLUMN(Operation, reason, "reason", reason_names),
        COLUMN(Operation, reason_name, "reason"),
        COLUMN(Operation, input, "input", NULLABLE),
        ENUM_COLUMN(Operation, state, "state", operation_state_names),
        ENUM_COLUMN(Operation, result_state, "result_state", state_names, NULLABLE),
        COLUMN(Operation, error_code, "error_code", NULLABLE),
        COLUMN(Operation, error_message, "error_message", NULLABLE),
        COLUMN(Operation, stages, "stages", NULLABLE),
        TIME_COLUMN(Operation, created_at, "created_at"),
        TIME_COLUMN(Operation, started_at, "started_at", NULLABLE),
        TIME_COLUMN(Operation, completed_at, "completed_at", NULLABLE),
        TIME_COLUMN(Operation, updated_at, "updated_at"),
        {},
};

int operation_decode(const json_t *row, Operation *operation) {
        Operation decoded = {};

        int r = row_decode(row, "operations", columns, &decoded);
        if (r < 0)
                return r;

        decoded.row = json_incref((json_t *) row);
        operation_done(operation);
        *operation = decoded;
        return 0;
}

int operation_fetch(Db *db, Operation *operation, const Query *query) {
        auto_json json_t *row = NULL;

        int r = db_row(db, &row, query);
        if (r <= 0)
                return r;

        r = operation_decode(row, operation);
        return r < 0 ? r : 1;
}

void operation_done(Operation *operation) {
        json_decref(operation->row);
        *operation = (Operation) {};
}

int operation_queue(Db *db, const NewOperation *operation) {
        return db_exec(
                db,
                SQL("INSERT INTO operations (id, organization_id, sandbox_id, verb, reason, input, group_id) "
                    "VALUES ($1, (SELECT organization_id FROM sandboxes WHERE id = $2), $2, $3, $4, $5, $6) "
                    "ON CONFLICT DO NOTHING",
                    operation->id.text, operation->sandbox->text, verb_name(operation->verb),
                    reason_name(operation->reason), operation->input, uuid_or_null(operation->group)));
}
