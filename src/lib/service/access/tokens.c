/* tokens.c: issues, finds and ends tokens. tokens.h has the rules. */
#include "lib/service/access/tokens.h"

#include <inttypes.h>
#include <openssl/evp.h>

#include "lib/base/log.h"
#include "lib/base/monitor.h"
#include "lib/service/access/action.h"
#include "lib/service/network/egress.h"
#include "lib/service/sandbox/sandboxes.h"

#define ROWS_AT_ONCE 256
#define SEALING_LOCK "inherited tokens"

static const struct {
        const char *name;
        Action action; /* What a key must be allowed, to be given such a token. */
} kinds[] = {
        [TOKEN_ACCESS] = { "access", ACTION_USE_GUEST },
        [TOKEN_TRAFFIC] = { "traffic", ACTION_USE_GUEST },
        [TOKEN_PORT] = { "port", ACTION_USE_GUEST },
        [TOKEN_VOLUME] = { "volume", ACTION_CHANGE_VOLUMES },
        [TOKEN_UPLOAD] = { "upload", ACTION_CHANGE_TEMPLATES },
};

bool token_may_exist(Service *service, const char *token) {
        return db_exec(service->db,
                       SQL("SELECT FROM tokens WHERE hash = $1", sha256_hex(token, strlen(token)).text)) != 0;
}

static int get_token_key(Caller *caller, TokenKey *ret) {
        IN_MONITOR;
        Service *service = caller->service;

        *ret = service->token_key;
        if (ret->is_known)
                return 0;

        int r = egress_token_key(caller, ret->bytes);
        ret->is_known = r >= 0;
        service->token_key = *ret;
        return r;
}

/* AES key wrap (RFC 5649), in either direction. Returns the size of the output, or -EBADMSG. */
static int run_cipher(Caller *caller, bool seals, const void *input, size_t size, TokenText *ret) {
        TokenKey key;
        int length = 0;

        int r = get_token_key(caller, &key);
        if (r < 0)
                return r;

        EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
        *ret = (TokenText) {};
        bool is_done = context && size + 16 < sizeof(ret->text) &&
                       EVP_CipherInit_ex2(context, EVP_aes_256_wrap_pad(), key.bytes, NULL, seals, NULL) &&
                       EVP_CipherUpdate(context, (uint8_t *) ret->text, &length, input, (int) size) > 0;
        EVP_CIPHER_CTX_free(context);
        return is_done ? length : -EBADMSG;
}

/* For the node's own data. After a failure the key is fetched again, in case a restore has replaced it. */
static int wrap(Caller *caller, bool seals, const void *input, size_t size, TokenText *ret) {
        int r = run_cipher(caller, seals, input, size, ret);
        if (r != -EBADMSG)
                return r;

        IN_MONITOR;
        caller->service->token_key.is_known = false;
        return r;
}

/* Sets the object's "hash" and "sealed". */
static int seal(Caller *caller, const char *token, json_t *object) {
        auto_buffer Buffer text = {};
        TokenText wrapped;

        int r = wrap(caller, true, token, strlen(token), &wrapped);
        if (r >= 0)
                r = base64_encode(wrapped.text, (size_t) r, &text);
        if (r < 0)
                return r;
        return json_object_update_new(object,
                                      json_pack("{ss ss%}", "hash", sha256_hex(token, strlen(token)).text,
                                                "sealed", buffer_data(&text), text.size)) < 0
                       ? -ENOMEM
                       : 0;
}

static int unseal(Caller *caller, const char *sealed, TokenText *ret) {
        auto_buffer Buffer wrapped = {};

        int r = base64_decode(sealed, strlen(sealed), &wrapped);
        if (r >= 0)
                r = wrap(caller, false, buffer_data(&wrapped), wrapped.size, ret);
        if (r >= 0)
                ret->text[r] = '\0';
        return MIN(r, 0);
}

int token_offer(Caller *caller, TokenKind kind, json_t **ret) {
        if (!is_authorized(&caller->principal, kinds[kind].action))
                return 0;

        *ret = json_pack("{si}", "port", 0);
        return seal(caller, FORMAT(TOKEN_PREFIX "%s", secret_new().text), *ret);
}

int token_unseal(Caller *caller, const char *sealed, json_t **ret) {
        TokenText token;

        int r = sealed ? unseal(caller, sealed, &token)
                       : fail(&caller->fault, FAULT_NOT_READY, "the tokens are being rotated; try again");
        if (r < 0)
                return r;

        *ret = json_string(token.text);
        return *ret ? 0 : -ENOMEM;
}

static int add_offer(Caller *caller, TokenKind kind, const json_t *row, json_t *offers) {
        auto_json json_t *offer = NULL;

        int r = token_offer(caller, kind, &offer);
        if (r >= 0 && (json_object_update_new(offer, json_pack("{sO sI}", "id", field(row, "id"), "port",
                                                               (json_int_t) field_int(row, "port"))) < 0 ||
                       json_array_append(offers, offer) < 0))
                return -ENOMEM;
        return r;
}

int tokens_issue(Caller *caller, TokenKind kind, const json_t *rows) {
        auto_json json_t *offers = json_array(), *issued = NULL;
        int r = 0;

        for_each_item(row, rows)
                json_object_set_new(row, "token", json_null());
        if (!is_authorized(&caller->principal, kinds[kind].action) || json_array_size(rows) == 0)
                return 0;

        for_each_item(row, rows)
                r = r < 0 ? r : add_offer(caller, kind, row, offers);
        if (r >= 0)
                r = db_rows(caller->service->db, &issued,
                            SQL("SELECT * FROM issue_tokens($1, $2, $3, $4)", caller->principal.key.text,
                                organization_of(caller), kinds[kind].name, offers));
        if (r == 0)
                return fail(&caller->fault, FAULT_UNAUTHORIZED, "the API key was revoked");

        for (size_t i = 0; r >= 0 && i < json_array_size(issued); i++) {
                json_t *token = NULL;

                r = token_unseal(caller, field_text(json_array_get(issued, i), "sealed_token"), &token);
                if (r >= 0 && json_object_set_new(json_array_get(rows, i), "token", token) < 0)
                        r = -ENOMEM;
        }
        return MIN(r, 0);
}

int token_issue(Caller *caller, TokenKind kind, json_t *row) {
        auto_json json_t *rows = json_pack("[O]", row);

        return rows ? tokens_issue(caller, kind, rows) : -ENOMEM;
}

int token_find(Service *service, TokenKind kind, const char *token, const char *subject, json_t **row) {
        if (!token)
                return 0;

        Digest hash = sha256_hex(token, strlen(token));
        return db_cached_row(
                service->db, row,
                SQL("SELECT hash, organization_id, key_id, root_key(key_id) AS root_key_id, subject, "
                    " subject AS cache_subject, key_cache_msec(key_id) AS cache_msec "
                    "FROM live_tokens WHERE hash = $1 AND kind = $2 AND subject = coalesce($3, subject)",
                    hash.text, kinds[kind].name, subject));
}

int token_find_signer(Caller *caller, const char *sandbox, bool tries_all,
                      bool (*has_signed)(const char *token, const void *userdata), const void *userdata,
                      json_t **row) {
        auto_json json_t *page = NULL;

        for (int count = ROWS_AT_ONCE; count == ROWS_AT_ONCE && (tries_all || !page);) {
                const json_t *last = json_array_get(page, ROWS_AT_ONCE - 1);

                count = db_rows(
                        caller->service->db, &page,
                        SQL("SELECT hash, sealed, clear, token.organization_id, key_id, subject, "
                            " root_key(key_id) AS root_key_id "
                            "FROM live_tokens AS token JOIN sandboxes ON sandboxes.id = subject "
                            "WHERE kind = 'access' AND state <> 'deleted' "
                            " AND subject BETWEEN coalesce($1, uuid '00000000-0000-0000-0000-000000000000') "
                            "  AND coalesce($1, $2, uuid 'ffffffff-ffff-ffff-ffff-ffffffffffff') "
                            " AND ($2 IS NULL OR (subject, hash) < ($2, $3)) ORDER BY subject DESC, hash DESC LIMIT $4",
                            sandbox, field_text(last, "subject"), field_text(last, "hash"), ROWS_AT_ONCE));
                if (count < 0)
                        return count;

                for_each_item(candidate, page) {
                        const char *clear = field_text(candidate, "clear");
                        TokenText token;

                        int r = clear ? 0 : unseal(caller, field_text(candidate, "sealed"), &token);
                        if (r < 0)
                                return r;
                        if (has_signed(clear ? clear : token.text, userdata)) {
                                *row = json_incref(candidate);
                                return 1;
                        }
                }
        }
        return 0;
}

int token_admit(Caller *caller, const json_t *row) {
        text_set(caller->principal.token, "token/%s", field_text(row, "hash"));
        principal_take_key(&caller->principal, row);
        return uuid_parse(field_text(row, "organization_id"), &caller->principal.organization);
}

/* A pass is "PURPOSE EXPIRY TOKEN", wrapped, in hexadecimal. */
int pass_make(Caller *caller, const char *token, const char *purpose, usec_t lifetime, Pass *ret) {
        const char *text = FORMAT("%s %" PRId64 " %s", purpose, (wall_clock() + lifetime) / SEC, token);
        TokenText wrapped;

        int r = wrap(caller, true, text, strlen(text), &wrapped);
        if (r >= 0)
                hex_encode(wrapped.text, (size_t) r, ret->text);
        return MIN(r, 0);
}

int pass_open(Caller *caller, const char *given, size_t length, const char *purpose, TokenText *ret) {
        auto_buffer Buffer wrapped = {};
        TokenText opened;
        int64_t expiry;

        *ret = (TokenText) {};
        if (length == 0 || length >= sizeof(Pass) || strspn(given, LOWER_HEX) < length ||
            buffer_append_hex(&wrapped, FORMAT("%.*s", (int) length, given)) < 0)
                return 0;

        int r = run_cipher(caller, false, buffer_data(&wrapped), wrapped.size, &opened);
        if (r < 0)
                return r == -EBADMSG ? 0 : r;

        char *rest = opened.text;
        rest[r] = '\0';
        if (!streq(strsep(&rest, " "), purpose) ||
            parse_decimal(strsep(&rest, " "), INT64_MAX, &expiry) < 0 || expiry < wall_clock() / SEC || !rest)
                return 0;

        text_set(ret->text, "%s", rest);
        return 1;
}

int sandbox_rotate_tokens(Caller *caller, const Uuid *sandbox) {
        int r = sandbox_require(caller, sandbox);
        return r < 0 ? r
                     : db_exec(caller->service->db,
                               SQL("WITH ended AS (DELETE FROM tokens WHERE sandbox_id = $1) "
                                   "UPDATE sessions SET token_hash = '', rotations = rotations + 1 WHERE sandbox_id = $1",
                                   sandbox->text));
}

int volume_rotate_tokens(Caller *caller, const Uuid *volume) {
        return db_exec(caller->service->db,
                       SQL("DELETE FROM tokens WHERE volume_id = $1 AND organization_id = $2", volume->text,
                           organization_of(caller)));
}

static int seal_inherited(Caller *caller) {
        Db *db = caller->service->db;
        auto_json json_t *rows = NULL;
        int r;

        while ((r = db_rows(
                        db, &rows,
                        SQL("SELECT clear FROM tokens WHERE key_id IS NULL AND clear IS NOT NULL LIMIT $1",
                            ROWS_AT_ONCE))) > 0) {
                for_each_item(row, rows) {
                        r = r < 0 ? r : seal(caller, field_text(row, "clear"), row);
                        json_object_del(row, "clear");
                }
                if (r >= 0)
                        r = db_exec(db, SQL("UPDATE tokens SET sealed = given.sealed, clear = NULL "
                                            "FROM jsonb_to_recordset($1) AS given (hash text, sealed text) "
                                            "WHERE tokens.hash = given.hash",
                                            rows));
                if (r < 0)
                        break;
        }
        return r;
}

static void seal_until_done(void *userdata) {
        Service *service = userdata;
        auto_waiter Waiter turn = {};

        /* One task that is still to start will find all that there is. */
        if (wait_list_count(&service->locks, SEALING_LOCK) >= 2)
                return;

        waiter_lock(&turn, &service->locks, SEALING_LOCK);
        for (int r; (r = seal_inherited(&(Caller) { .service = service })) < 0; task_sleep(MINUTE))
                log_errno(r, "Cannot seal the tokens of an older release");
}

void tokens_seal_inherited(Service *service) {
        int r = task_spawn(seal_until_done, service, NULL);

        if (r < 0)
                log_errno(r, "Cannot seal the tokens of an older release");
}
