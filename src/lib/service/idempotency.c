/* idempotency.c: makes a repeated request harmless. A key is kept for a day, with a hash of its request. */
#include "lib/service/service.h"

/* Each bounded key has idempotency keys of its own, so it can neither replay nor block another's request. */
static Digest stored_key(const Caller *caller) {
        if (!caller->principal.is_bounded)
                return caller->idempotency_key;

        const char *salted = FORMAT("%s/%s", caller->principal.key.text, caller->idempotency_key.text);
        return sha256_hex(salted, strlen(salted));
}

int idempotency_claim(Caller *caller, Uuid *id) {
        auto_json json_t *earlier = NULL;
        if (!caller->is_idempotent)
                return 0;

        Digest key = stored_key(caller);
        int r = db_exec(
                caller->service->db,
                SQL("INSERT INTO idempotency_keys (organization_id, key_hash, request_hash, resource_id) "
                    "VALUES ($1, $2, $3, $4) ON CONFLICT (organization_id, key_hash) DO UPDATE "
                    " SET request_hash = $3, resource_id = $4, result = NULL, created_at = now() "
                    " WHERE idempotency_keys.created_at < now() - interval '24 hours'",
                    organization_of(caller), key.text, caller->request.text, id->text));
        if (r != 0)
                return MIN(r, 0);

        r = db_row(caller->service->db, &earlier,
                   SQL("SELECT * FROM idempotency_keys WHERE organization_id = $1 AND key_hash = $2",
                       organization_of(caller), key.text));
        if (r < 0)
                return r;
        if (!field_is(earlier, "request_hash", caller->request.text))
                return fail(&caller->fault, FAULT_KEY_REUSED,
                            "this Idempotency-Key was used for a different request; send a new key");

        r = uuid_parse(field_text(earlier, "resource_id"), id);
        return r < 0 ? r : 1;
}

/* A crash of the database may lose the claim, which costs no more than a crash just before it. */
static int claim_without_flush(void *userdata) {
        Caller *caller = userdata;
        Uuid unused = uuid_new();

        int r = db_exec(caller->service->db, SQL("SET LOCAL synchronous_commit = off"));
        return r < 0 ? r : idempotency_claim(caller, &unused);
}

int idempotency_run_once(Caller *caller, int (*work)(void *userdata, json_t **ret_answer), void *userdata,
                         json_t **ret_answer) {
        Digest stored = stored_key(caller);
        const char *key = stored.text;
        Db *db = caller->service->db;
        auto_json json_t *earlier = NULL, *answer = NULL;
        auto_waiter Waiter lock = {};

        waiter_lock(&lock, &caller->service->locks, key);
        int r = db_transact(db, claim_without_flush, caller);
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
