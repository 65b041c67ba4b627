/* idempotency.c: makes a repeated request harmless. A key is kept for a day, with a hash of its request. */
#include "lib/service/service.h"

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

int idempotency_run_once(Caller *caller, int (*work)(void *userdata, json_t **ret_answer), void *userdata,
                         json_t **ret_answer) {
        Digest stored = idempotency_stored_key(caller);
        const char *key = stored.text;
        Db *db = caller->service->db;
        auto_json json_t *earlier = NULL, *answer = NULL;
        auto_waiter Waiter lock = {};

        waiter_lock(&lock, &caller->service->locks, key);

        /* A crash of the database may lose the claim, which costs no more than a crash just before it. */
        Uuid unused = uuid_new();
        int r = claim(caller, &unused, false);
        if (r > 0)
                r = db_row(
                        db, &earlier,
                        SQL("SELECT result FROM idempotency_keys WHERE organization_id = $1 AND key_hash = $2",
                            organization_of(caller), key));
        if (r < 0)
                return r;
        if (field(earlier, "result")) {
                *ret_answer = json_incref(field(earlier, "result"));
                return 0;
        }

        r = work(userdata, &answer);
        if (r < 0) {
                (void) db_exec(
                        db, SQL("DELETE FROM idempotency_keys WHERE organization_id = $1 AND key_hash = $2",
                                organization_of(caller), key));
                return r;
        }

        (void) db_exec(
                db,
                SQL("UPDATE idempotency_keys SET result = $3 WHERE organization_id = $1 AND key_hash = $2 "
                    "RETURNING set_config('synchronous_commit', 'off', true)",
                    organization_of(caller), key, answer));
        *ret_answer = TAKE_PTR(answer);
        return 0;
}
