/* checkpoints.h: saved moments of a sandbox, which it can go back to and others can start from. They go when
 * it does. */
#pragma once

#include "lib/service/service.h"

/* Inside a transaction: locks a sandbox that the verb is to copy, and wakes it if its policy allows. */
int capture_admit(Caller *caller, const Uuid *sandbox, const char *verb, json_t **row);

/* The type is "full" or "disk"; the name may be NULL. The ID is the operation's too. */
int checkpoint_create(Caller *caller, const Uuid *sandbox, const char *type, const char *name, Uuid *ret);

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
