/* service.h: what a caller can do with sandboxes, apart from how a wire format spells it.
 *
 * Trusts: nobody. It writes what is wanted, as operations, and leaves the doing to space-worker. Every query
 * is scoped to the caller's organization, so another's resource looks like a missing one. */
#pragma once

#include "lib/base/encoding.h"
#include "lib/base/text.h"
#include "lib/model/store.h"
#include "lib/service/access/principal.h"
#include "lib/task/wait_list.h"

#define FOR_CAPACITY "capacity"

typedef struct Service {
        Db *db;
        usec_t guest_timeout;
        const char *sandbox_domain; /* NULL if the operator has no wildcard DNS. */
        WaitList watchers;         /* By sandbox, or by organization for its events; signalled at a change. */
        WaitList guest_calls;      /* By sandbox. */
        WaitList streams;          /* By sandbox. */
        WaitList attachments;      /* By session. */
        WaitList leases;           /* By sandbox: the channels that keep it awake. */
        WaitList greetings;        /* By session: WebSockets that are still to show a token. */
        WaitList capacity_waiters; /* Creates that wait, by FOR_CAPACITY. */
        WaitList locks;
        uint8_t token_key[32]; /* Seals tokens. tokens.c fetches it at its first use. */
        bool has_token_key;
} Service;

typedef struct Caller {
        Service *service;
        Principal principal;
        bool is_revoked;     /* The principal's key or token has ended while the request was open. */
        bool manages_shared; /* It acts for the operator: on the shared templates, or on all usage. */
        bool is_internal;    /* It sees the hidden sandboxes of builds and volumes. */

        bool is_idempotent;
        Digest idempotency_key, request;

        Fault fault;
} Caller;

static inline const char *organization_of(const Caller *caller) {
        return caller->principal.organization.text;
}

/* Whether it has proved a key or a token. A visitor to a public port has an organization, but neither. */
static inline bool caller_is_known(const Caller *caller) {
        return caller->principal.key.text[0] || caller->principal.token[0];
}

/* Inside a transaction: claims the caller's idempotency key for a new resource. If an earlier request has it,
 * returns 1 and that request's resource in *id. A concurrent one is waited for. */
int idempotency_claim(Caller *caller, Uuid *id);

/* The same for the operations of one request, which share a group's ID. */
int group_claim(Caller *caller, Uuid *group);
/* Their id and sandbox_id, in order. */
int group_load(Caller *caller, const Uuid *group, json_t **rows);

bool stream_has_room(const Caller *caller, const char *sandbox);
/* Takes one of the sandbox's streams, or fails. The ID must outlive the entry. */
int stream_reserve(Caller *caller, const char *sandbox, Waiter *entry);

/* The row, with its pending verbs. Deleted sandboxes are not found. */
int sandbox_load(Caller *caller, const Uuid *id, json_t **row);

/* The same inside a transaction, which then holds the row's lock. */
int sandbox_lock(Caller *caller, const Uuid *id, json_t **row);

/* The same, and it fails unless the queue has room for that verb. */
int sandbox_lock_queue(Caller *caller, const Uuid *id, const char *verb, json_t **row);

int sandbox_enqueue(Caller *caller, const Uuid *id, const char *verb, const json_t *input,
                    Uuid *ret_operation);

/* Takes an array of UUIDs, and passes over those that it does not find. */
int sandboxes_delete(Caller *caller, const json_t *ids, Uuid *ret_group);

/* Returns when the operation has ended, and fails with it. */
int sandbox_perform(Caller *caller, const Uuid *id, const char *verb, const json_t *input);

/* Changes the time of a single-stage policy, and restarts its clock. */
int sandbox_set_timeout(Caller *caller, const Uuid *id, usec_t timeout);

/* A fork's row has its children's operations too. */
int operation_load(Caller *caller, const Uuid *id, json_t **row);

/* Returns the row when the operation has ended, or as it is at the deadline. */
int operation_await(Caller *caller, const Uuid *id, usec_t deadline, json_t **row);
/* Waits to its end, and fails with it. */
int operation_await_success(Caller *caller, const Uuid *operation, json_t **row);

/* waiter_wait(), with the time put down to the worker. */
int await_worker(Waiter *watcher, usec_t deadline);
