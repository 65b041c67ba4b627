/* idempotency.h: makes a repeated request harmless. A key is kept for a day, with a hash of its request. */
#pragma once

#include "lib/service/service.h"

/* Inside a transaction: claims the caller's idempotency key for a new resource. If an earlier request has it,
 * returns 1 and that request's resource in *id. A concurrent one is waited for. */
int idempotency_claim(Caller *caller, Uuid *id);

/* The key as the schema's claim_idempotency_key() takes it, for a statement that makes the claim itself. */
Digest idempotency_stored_key(const Caller *caller);

/* A key that is held for work in a guest, which no transaction can cover. */
typedef struct KeyClaim {
        Digest key;
        Waiter lock;
} KeyClaim;

static inline void key_claim_done(KeyClaim *held) {
        waiter_leave(&held->lock);
}
#define auto_key_claim auto_cleanup(key_claim_done)

/* Waits for an earlier request with the key, on any node, and gives its answer. If there is none, the work is
 * the caller's, who then either keeps its answer or, after a failure, gives the key back. */
int idempotency_begin(Caller *caller, KeyClaim *held, json_t **ret_answer);
void idempotency_keep_answer(Caller *caller, const KeyClaim *held, const json_t *answer);
void idempotency_give_back(Caller *caller, const KeyClaim *held);
