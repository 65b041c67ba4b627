/* checkpoints.h: saved moments of a sandbox, which it can go back to and others can start from. They go when
 * it does. */
#pragma once

#include "lib/model/checkpoint.h"
#include "lib/service/sandbox/sandboxes.h"

/* The name may be NULL. The checkpoint's ID is its operation's too. */
int checkpoint_create(Caller *caller, const Uuid *sandbox, CheckpointType type, const char *name, Uuid *ret);

/* Rows are of checkpoints, with their sandbox's template and template_digest. The newest comes first. */
int checkpoints_list(Caller *caller, const Uuid *sandbox, const PageRequest *request, PageRows *ret);

static inline bool checkpoint_has_memory(const json_t *row) {
        return checkpoint_type_parse(field_text(row, "type")) == CHECKPOINT_FULL;
}

/* By UUID or, within a sandbox, by name. With no sandbox, among all of the caller's. */
int checkpoint_load(Caller *caller, const Uuid *sandbox, const char *reference, json_t **row);

/* The same inside a transaction, which keeps it from being deleted. Fails unless it is ready. */
int checkpoint_hold(Caller *caller, const Uuid *sandbox, const char *reference, json_t **row);

int checkpoint_delete(Caller *caller, const Uuid *sandbox, const char *reference);

int sandbox_roll_back(Caller *caller, const Uuid *sandbox, const char *reference, bool wakes,
                      Uuid *ret_operation);

/* A policy has interval_seconds, keep and type. NULL turns periodic checkpoints off. */
int sandbox_set_checkpoint_policy(Caller *caller, const Uuid *sandbox, const json_t *policy,
                                  Uuid *ret_operation);
