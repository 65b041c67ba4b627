/* idempotency.c: claims keys in the table idempotency_keys, and keeps the answers of work in guests. */
#include "lib/service/idempotency.h"

#include "lib/rack/rack.h"
#include "lib/service/guest/channel.h"

#define POLL_INTERVAL (100 * MSEC)

/* Each bounded key has idempotency keys of its own, so it can neither replay nor block another's request. */
Digest idempotency_stored_key(const Caller *caller) {
        if (!caller->is_idempotent)
                return (Digest) {};
        if (!caller->principal.is_bounded)
                return caller->idempotency_key;

        const char *salted = FORMAT("%s/%s", caller->principal.key.text, caller->idempotency_key.text);
        return sha256_hex(salted, strlen(salted));
}

static int claim(Caller *caller, Uuid *id, bool needs_flush) {
        auto_json json_t *earlier = NULL;
        if (!caller->is_idempotent)
                return 0;

        Digest key = idempotency_stored_key(caller);
        int r = db_exec(caller->service->db,
                        SQL("SELECT CASE WHEN NOT $5 THEN set_config('synchronous_commit', 'off', true) END "
                            "WHERE claim_idempotency_key($1, $2, $3, $4)",
                            organization_of(caller), key.text, caller->request.text, id->text, needs_flush));
        if (r != 0)
                return MIN(r, 0);

        r = db_row(caller->service->db, &earlier,
                   SQL("SELECT * FROM idempotency_keys WHERE organization_id = $1 AND key_hash = $2",
                       organization_of(caller), key.text));

        /* Outside a transaction, an earlier request that has failed may have given the key back since. */
        if (r == 0)
                return fail(&caller->fault, FAULT_NOT_READY, "the Idempotency-Key was in use; try again");
        if (r < 0)
                return r;
        if (!field_is(earlier, "request_hash", caller->request.text))
                return fail(&caller->fault, FAULT_KEY_REUSED,
                            "this Idempotency-Key was used for a different request; send a new key");

        r = uuid_parse(field_text(earlier, "resource_id"), id);
        return r < 0 ? r : 1;
}

int idempotency_claim(Caller *caller, Uuid *id) {
        return claim(caller, id, true);
}

/* Work in a guest makes no resource, so its claim names the node that does the work in place of one. */
static Uuid claimant(void) {
        Uuid node = uuid_new();

        if (rack_own_node())
                (void) uuid_parse(rack_own_node(), &node);
        return node;
}

/* Returns 1 unless another node may still be working on the request. This node cannot be, since the caller
 * has the key's lock. */
static int take_over(Caller *caller, const KeyClaim *held) {
        return db_exec(
                caller->service->db,
                SQL("UPDATE idempotency_keys SET resource_id = $3, created_at = now() "
                    "WHERE organization_id = $1 AND key_hash = $2 AND result IS NULL AND (resource_id = $3 "
                    " OR created_at < now() - $4 * interval '1 microsecond' "
                    " OR resource_id NOT IN (SELECT id FROM node_status WHERE alive))",
                    organization_of(caller), held->key.text, claimant().text,
                    CHANNEL_TIMEOUT_FACTOR * caller->service->guest_timeout));
}

/* Returns 0 if the caller has to wait. */
static int try_begin(Caller *caller, const KeyClaim *held, json_t **ret_answer) {
        auto_json json_t *earlier = NULL;
        Uuid node = claimant();

        /* A crash of the database may lose the claim, which costs no more than a crash just before it. */
        int r = claim(caller, &node, false);
        if (r <= 0)
                return r < 0 ? r : 1;

        r = db_row(caller->service->db, &earlier,
                   SQL("SELECT result FROM idempotency_keys WHERE organization_id = $1 AND key_hash = $2",
                       organization_of(caller), held->key.text));
        if (r <= 0)
                return r;

        *ret_answer = json_incref(field(earlier, "result"));
        return *ret_answer ? 1 : take_over(caller, held);
}

int idempotency_begin(Caller *caller, KeyClaim *held, json_t **ret_answer) {
        held->key = idempotency_stored_key(caller);
        waiter_lock(&held->lock, &caller->service->locks, held->key.text);

        for (usec_t deadline = after(caller->service->guest_timeout); monotonic() < deadline;
             task_sleep(POLL_INTERVAL)) {
                int r = try_begin(caller, held, ret_answer);
                if (r != 0)
                        return MIN(r, 0);
        }
        return fail(&caller->fault, FAULT_NOT_READY,
                    "an earlier request with this Idempotency-Key is still under way; try again");
}

void idempotency_keep_answer(Caller *caller, const KeyClaim *held, const json_t *answer) {
        (void) db_exec(
                caller->service->db,
                SQL("UPDATE idempotency_keys SET result = $3 WHERE organization_id = $1 AND key_hash = $2 "
                    "RETURNING set_config('synchronous_commit', 'off', true)",
                    organization_of(caller), held->key.text, answer));
}

void idempotency_give_back(Caller *caller, const KeyClaim *held) {
        (void) db_exec(caller->service->db,
                       SQL("DELETE FROM idempotency_keys WHERE organization_id = $1 AND key_hash = $2",
                           organization_of(caller), held->key.text));
}
