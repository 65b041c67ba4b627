/* checkpoint.h: a checkpoint is a capture that its sandbox keeps, so that it can be rolled back to it. One ID
 * names the checkpoint, its capture and the operation that makes it. */
#pragma once

#include "lib/model/operation.h"

typedef enum CheckpointType {
        CHECKPOINT_FULL = 1, /* Memory and disk. */
        CHECKPOINT_DISK,
} CheckpointType;

/* 0 for a name that is neither "full" nor "disk". */
CheckpointType checkpoint_type_parse(const char *name);
const char *checkpoint_type_name(CheckpointType type);

typedef struct NewCheckpoint {
        Uuid id;
        const Uuid *sandbox;
        CheckpointType type;
        const char *name; /* May be NULL. */
        bool is_periodic;
} NewCheckpoint;

/* Adds the checkpoint's row and queues its operation. The transaction must hold the sandbox's row lock.
 * Returns 0 if there is an operation with that ID already. */
int checkpoint_queue(Db *db, const NewCheckpoint *checkpoint);

/* When the sandbox's next periodic checkpoint is due, or NEVER. Only a running sandbox takes them. */
static inline usec_t checkpoint_due_at(const Sandbox *sandbox) {
        return sandbox->state == STATE_RUNNING ? sandbox->checkpoint_at : NEVER;
}
