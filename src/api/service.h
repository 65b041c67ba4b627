/* service.h: what a caller can do with sandboxes, apart from how a wire format spells it.
 *
 * Trusts: nobody. It writes what is wanted, as operations, and leaves the doing to space-worker. Every query
 * is scoped to the caller's organization, so another's resource looks like a missing one. */
#pragma once

#include "lib/base/encoding.h"
#include "lib/store/store.h"
#include "lib/task/keyed.h"

typedef struct Api {
        Db *db;
        usec_t guest_timeout;
        KeyedList watchers;    /* By sandbox; signalled when it, its operations or its sessions change. */
        KeyedList guest_calls; /* By sandbox. */
        KeyedList streams;     /* By sandbox. */
        KeyedList attachments; /* By session. */
} Api;

typedef struct Caller {
        Api *api;
        Uuid organization, key;
        bool is_admin;

        bool is_idempotent;
        Digest idempotency_key, request;

        Fault fault;
} Caller;

/* Inside a transaction: claims the caller's idempotency key for a new resource. If an earlier request has it,
 * returns 1 and that request's resource in *id. A concurrent one is waited for. */
int idempotency_claim(Caller *caller, Uuid *id);

/* The row, with its pending verbs. Deleted sandboxes are not found. */
int sandbox_load(Caller *caller, const Uuid *id, json_t **row);

/* The same inside a transaction, which then holds the row's lock. */
int sandbox_lock(Caller *caller, const Uuid *id, json_t **row);

/* spec has template, env, metadata, resources and auto_lifecycle, and may have name and network_policy. */
int sandbox_create(Caller *caller, const json_t *spec, Uuid *ret_operation);

int sandbox_enqueue(Caller *caller, const Uuid *id, const char *verb, const json_t *input,
                    Uuid *ret_operation);

/* Changes the time of a single-stage policy, and restarts its clock. */
int sandbox_set_timeout(Caller *caller, const Uuid *id, usec_t timeout);

int operation_load(Caller *caller, const Uuid *id, json_t **row);

/* Returns the row when the operation has ended, or as it is at the deadline. */
int operation_await(Caller *caller, const Uuid *id, usec_t deadline, json_t **row);

/* By name or alias, with an optional ":latest" or "@sha256:" prefix of its digest. */
int template_resolve(Caller *caller, const char *reference, json_t **row);
