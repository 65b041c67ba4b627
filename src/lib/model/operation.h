/* operation.h: a row of the table "operations": one verb that was asked of a sandbox or a volume.
 *
 * A sandbox's unfinished operations are its queue. Anyone may add to it while they hold the sandbox's row
 * lock, and the worker of the sandbox's node runs it in order. */
#pragma once

#include "lib/model/sandbox.h"

/* Why an operation was queued. It becomes the state_reason of a sandbox whose state the operation changes. */
typedef enum Reason {
        REASON_NONE, /* Also a reason of a later release. */
        REASON_REQUESTED,
        REASON_ACCESS, /* A call into the guest woke it. */
        REASON_IDLE,   /* Its idle policy or its lifetime. */
        REASON_PERIODIC,
        REASON_NODE_SHUTDOWN,
        REASON_NODE_STARTED,
        REASON_NODE_DRAINED,
        REASON_NODE_LOST,

        /* The worker gives these to a state that no operation asked for. */
        REASON_OPERATION_FAILED,
        REASON_VM_EXITED,
        REASON_MEMORY_NOT_RESTORED,
} Reason;

typedef enum OperationState {
        OPERATION_QUEUED = 1,
        OPERATION_RUNNING,
        OPERATION_SUCCEEDED,
        OPERATION_FAILED,
        OPERATION_CANCELED,
} OperationState;

extern const NameTable reason_names, operation_state_names;

const char *reason_name(Reason reason);
const char *operation_state_name(OperationState state);

/* Texts and documents are borrowed from the row, and are NULL where the column is null. Null times are NEVER.
 */
typedef struct Operation {
        json_t *row;

        Uuid id, organization;
        Uuid sandbox, volume; /* Either may be empty. */
        Uuid group;           /* Shared by the operations of one batch, or the creates of one fork. */

        Verb verb;
        const char *verb_name; /* As stored, so also for a volume's verb, or one of a later release. */
        Reason reason;
        const char *reason_name;
        json_t *input; /* Cleared when the operation ends. */

        OperationState state;
        SandboxState result_state;
        const char *error_code, *error_message;
        json_t *stages; /* Where the worker's time went: see stopwatch.h. */

        usec_t created_at, started_at, completed_at, updated_at;
} Operation;

/* As their namesakes in sandbox.h. */
int operation_decode(const json_t *row, Operation *operation);
int operation_fetch(Db *db, Operation *operation, const Query *query);
void operation_done(Operation *operation);
#define auto_operation auto_cleanup(operation_done)

static inline bool operation_has_ended(const Operation *operation) {
        return operation->completed_at != NEVER;
}

typedef struct NewOperation {
        Uuid id;
        const Uuid *sandbox;
        Verb verb;
        Reason reason;
        /* These may be NULL. */
        const json_t *input;
        const Uuid *group;
} NewOperation;

/* Adds to the end of a sandbox's queue. The transaction must hold the sandbox's row lock. Returns 0 if there
 * is an operation with that ID already, as when a transaction is sent twice. */
int operation_queue(Db *db, const NewOperation *operation);
