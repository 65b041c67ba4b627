/* sandboxes.h: finding a sandbox, and asking for one of the lifecycle's verbs on it. */
#pragma once

#include "lib/service/sandbox/operations.h"

/* With its queue. A deleted sandbox is not found, nor a hidden one unless the caller is internal. */
int sandbox_load(Caller *caller, const Uuid *id, Sandbox *sandbox);

/* The same for a call into its guest. The manifest and the network's options, which can be megabytes, are
 * NULL. */
int sandbox_load_for_guest(Caller *caller, const Uuid *id, Sandbox *sandbox);

/* Fails as sandbox_load() does. */
int sandbox_require(Caller *caller, const Uuid *id);

/* The same, but it also finds a deleted sandbox for as long as its row is kept. */
int sandbox_require_record(Caller *caller, const Uuid *id);

/* Reads a loaded sandbox's SANDBOX_SUMMARY again. If its row is gone, it is given the state "deleted". */
int sandbox_refresh(Caller *caller, Sandbox *sandbox);

/* For a request that has no organization yet. Returns 1, or 0 if users can see no such sandbox. */
int sandbox_find_organization(Service *service, const char *id, Uuid *ret_id, Uuid *ret_organization);

/* sandbox_load() inside a transaction, which then holds the row's lock. */
int sandbox_lock(Caller *caller, const Uuid *id, Sandbox *sandbox);

/* The same, and it fails unless the queue has room for that verb. */
int sandbox_lock_queue(Caller *caller, const Uuid *id, Verb verb, Sandbox *sandbox);

/* Queues the verb if the node and the quotas have room for it. Whether the sandbox's state allows the verb is
 * decided when its turn comes. The input, which may be NULL, is for the worker's step. */
int sandbox_enqueue(Caller *caller, const Uuid *id, Verb verb, const json_t *input, Uuid *ret_operation);

/* The same, but it returns when the operation has ended, and fails with it. */
int sandbox_perform(Caller *caller, const Uuid *id, Verb verb, const json_t *input);

/* Takes an array of UUIDs, and passes over those that it does not find. */
int sandboxes_delete(Caller *caller, const json_t *ids, Uuid *ret_group);

/* Changes the time of a single-stage idle policy, and restarts its clock. */
int sandbox_set_idle_timeout(Caller *caller, const Uuid *id, usec_t timeout);
