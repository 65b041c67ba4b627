/* sign_in.c: trades a password for a token, and ends that token again. */
#include "lib/service/account/sign_in.h"

#include "lib/model/api_key.h"
#include "lib/service/account/password.h"
#include "lib/service/account/users.h"

#define TOKEN_LIFETIME (12 * HOUR)
#define TOKENS_KEPT 64 /* For each user. A further sign-in ends the oldest. */

typedef struct Issue {
        Db *db;
        const json_t *user;
        json_t **token;
} Issue;

/* Issues nothing, and returns 0, if the user's role or password has changed while the password was checked.
 */
static int issue_token(void *userdata) {
        const Issue *issue = userdata;
        const json_t *user = issue->user;
        const char *id = field_text(user, "id");
        Timestamp end = timestamp_format(wall_clock() + TOKEN_LIFETIME);

        int r = db_exec(issue->db,
                        SQL("SELECT FROM users WHERE id = $1 AND role = $2 AND password_hash = $3 FOR SHARE",
                            id, field_text(user, "role"), field_text(user, "password_hash")));
        if (r <= 0)
                return r;

        r = db_queue(issue->db,
                     SQL("DELETE FROM api_keys WHERE id IN "
                         " (SELECT id FROM api_keys WHERE user_id = $1 ORDER BY id DESC OFFSET $2)",
                         id, TOKENS_KEPT - 1));
        return r < 0 ? r
                     : key_create(issue->db,
                                  &(NewKey) { field_text(user, "organization_id"), field_text(user, "email"),
                                              field_text(user, "role"), .expires_at = end.text, .user = id },
                                  issue->token);
}

int sign_in(Caller *caller, const char *address, const char *password, json_t **user, json_t **token) {
        Email email = email_normalize(address);
        Db *db = caller->service->db;

        int r = db_row(
                db, user,
                SQL("SELECT *, organization_is_active(organization_id) AS is_active FROM users WHERE email = $1",
                    email.text));
        if (r >= 0)
                r = password_check(caller, email.text, password, field_text(*user, "password_hash"));
        if (r > 0 && !field_bool(*user, "is_active"))
                return refuse_suspended(&caller->fault);
        if (r > 0)
                r = db_transact(db, issue_token, &(Issue) { db, *user, token });
        if (r < 0)
                return r;

        /* A transaction that is sent again may decline, although its first try had made a token. */
        if (r == 0)
                json_decref(TAKE_PTR(*token));
        if (*user) {
                (void) uuid_parse(field_text(*token, "id"), &caller->principal.key);
                (void) uuid_parse(field_text(*user, "organization_id"), &caller->principal.organization);
                text_set(caller->principal.key_name, "%s", email.text);
        }
        return 0;
}

int sign_in_load_user(Caller *caller, json_t **user) {
        int r = db_row(caller->service->db, user,
                       SQL("SELECT users.* FROM users JOIN api_keys ON user_id = users.id "
                           "WHERE api_keys.id = $1",
                           caller->principal.key.text));
        if (r == 0)
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "that is an API key, and not the token of a sign-in");
        return MIN(r, 0);
}

int sign_in_change_password(Caller *caller, const char *current, const char *wanted, json_t **user) {
        Uuid id;

        int r = password_check(caller, field_text(*user, "email"), current,
                               field_text(*user, "password_hash"));
        if (r == 0)
                return fail_field(&caller->fault, FAULT_FORBIDDEN, "current_password",
                                  "that is not your password");
        if (r > 0)
                r = uuid_parse(field_text(*user, "id"), &id);
        return r < 0 ? r : user_update(caller, &id, NULL, wanted, user);
}

int sign_out(Caller *caller) {
        auto_json json_t *user = NULL;

        int r = sign_in_load_user(caller, &user);
        return r < 0 ? r
                     : db_exec(caller->service->db,
                               SQL("DELETE FROM api_keys WHERE id = $1", caller->principal.key.text));
}
