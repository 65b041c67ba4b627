/* users.c: people, their passwords, and signing in. A sign-in's token is a key that expires. */
#include "api/native/handlers.h"
#include "api/native/page.h"
#include "api/native/routes.h"
#include "api/router/audit.h"
#include "lib/model/api_key.h"
#include "lib/service/account/password.h"

#define TOKEN_LIFETIME (12 * HOUR)
#define TOKENS_KEPT 64 /* For each user. */

static json_t *render_user(const json_t *row) {
        return json_merge(json_pack("{so so}", "id", id_to_json("usr_", field_text(row, "id")),
                                    "organization_id",
                                    id_to_json("org_", field_text(row, "organization_id"))),
                          json_pick(row, "email", "role", "created_at"));
}

#define LOWER_CASE(text) in_lower_case(FORMAT("%s", (text)))
static const char *in_lower_case(char *text) {
        text_to_lower(text);
        return text;
}

int handle_create_user(Call *call) {
        const char *email = LOWER_CASE(field_text(call->body, "email"));
        auto_json json_t *row = NULL;
        Uuid id = uuid_new(), organization;
        PasswordHash hash;

        int r = take_organization(call, &organization);
        if (r >= 0)
                r = password_hash(&call->caller, field_text(call->body, "password"), &hash);

        /* The same ID is this statement's own earlier try. */
        if (r >= 0)
                r = db_row(
                        call->caller.service->db, &row,
                        SQL("INSERT INTO users (id, organization_id, email, role, password_hash) VALUES ($1, $2, $3, $4, $5) "
                            "ON CONFLICT (email) DO UPDATE SET email = $3 WHERE users.id = $1 RETURNING *",
                            id.text, organization.text, email, field_text_or(call->body, "role", "user"),
                            hash.text));
        if (r == 0)
                return fail_field(&call->caller.fault, FAULT_CONFLICT, "email", "there is a user %s already",
                                  email);
        return r < 0 ? r : call_reply(call, render_user(row));
}

int handle_list_users(Call *call) {
        return list_newest_first(call, "SELECT * FROM users" NEWEST_FIRST, render_user);
}

typedef struct Change {
        Call *call;
        const char *user, *role, *hash; /* The last two are NULL to leave them. */
        json_t *row;
} Change;

/* It signs the user out, but for the session that has asked. */
static int apply_change(void *userdata) {
        Change *change = userdata;
        Caller *caller = &change->call->caller;

        int r = db_row(
                caller->service->db, &change->row,
                SQL("UPDATE users SET role = coalesce($2, role), password_hash = coalesce($3, password_hash) "
                    "WHERE id = $1 RETURNING *",
                    change->user, change->role, change->hash));
        if (r == 0)
                return fail(&caller->fault, FAULT_NOT_FOUND, "there is no such user");
        return r < 0 ? r
                     : db_exec(caller->service->db,
                               SQL("DELETE FROM api_keys WHERE user_id = $1 AND (id <> $2 OR role <> $3)",
                                   change->user, caller->principal.key.text,
                                   field_text(change->row, "role")));
}

static int change_user(Call *call, const char *user, const char *role, const char *password) {
        PasswordHash hash;
        Change change = { call, user, role, .hash = password ? hash.text : NULL };

        int r = password ? password_hash(&call->caller, password, &hash) : 0;
        if (r >= 0)
                r = db_transact(call->caller.service->db, apply_change, &change);

        auto_json json_t *row = change.row;
        return r < 0 ? r : call_reply(call, render_user(row));
}

int handle_update_user(Call *call) {
        return change_user(call, call->id.text, field_text(call->body, "role"),
                           field_text(call->body, "password"));
}

int handle_delete_user(Call *call) {
        int r = db_exec(call->caller.service->db, SQL("DELETE FROM users WHERE id = $1", call->id.text));

        if (r == 0)
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such user");
        return r < 0 ? r : call_reply_ok(call);
}

static int load_own_user(Call *call, json_t **row) {
        int r = db_row(
                call->caller.service->db, row,
                SQL("SELECT users.* FROM users JOIN api_keys ON user_id = users.id WHERE api_keys.id = $1",
                    call->caller.principal.key.text));

        return r == 0 ? fail(&call->caller.fault, FAULT_PRECONDITION,
                             "that is an API key, and not the token of a sign-in")
                      : MIN(r, 0);
}

int handle_change_password(Call *call) {
        auto_json json_t *user = NULL;

        int r = load_own_user(call, &user);
        if (r < 0)
                return r;

        r = audit_begin(&call->trace, &call->caller, call->route->operation_id, call->body);
        if (r < 0)
                return r;

        r = password_check(&call->caller, field_text(user, "email"),
                           field_text(call->body, "current_password"), field_text(user, "password_hash"));
        if (r == 0)
                return fail_field(&call->caller.fault, FAULT_FORBIDDEN, "current_password",
                                  "that is not your password");
        return r < 0 ? r
                     : change_user(call, field_text(user, "id"), NULL,
                                   field_text(call->body, "new_password"));
}

typedef struct SignIn {
        Db *db;
        const json_t *user;
        json_t *token;
} SignIn;

/* Returns 0 if the user has changed while the password was checked. */
static int issue_token(void *userdata) {
        SignIn *sign_in = userdata;
        const json_t *user = sign_in->user;
        const char *id = field_text(user, "id");
        Timestamp end = timestamp_format(wall_clock() + TOKEN_LIFETIME);

        int r = db_exec(sign_in->db,
                        SQL("SELECT FROM users WHERE id = $1 AND role = $2 AND password_hash = $3 FOR SHARE",
                            id, field_text(user, "role"), field_text(user, "password_hash")));
        if (r <= 0)
                return r;

        r = db_queue(
                sign_in->db,
                SQL("DELETE FROM api_keys WHERE id IN (SELECT id FROM api_keys WHERE user_id = $1 ORDER BY id DESC OFFSET $2)",
                    id, TOKENS_KEPT - 1));
        return r < 0 ? r
                     : key_create(sign_in->db,
                                  &(NewKey) { field_text(user, "organization_id"), field_text(user, "email"),
                                              field_text(user, "role"), .expires_at = end.text, .user = id },
                                  &sign_in->token);
}

int handle_sign_in(Call *call) {
        const char *email = LOWER_CASE(field_text(call->body, "email"));
        Caller *caller = &call->caller;
        auto_json json_t *user = NULL;

        int r = db_row(caller->service->db, &user, SQL("SELECT * FROM users WHERE email = $1", email));
        if (r >= 0)
                r = password_check(caller, email, field_text(call->body, "password"),
                                   field_text(user, "password_hash"));
        if (r < 0)
                return r;

        SignIn sign_in = { caller->service->db, .user = user };
        if (r > 0)
                r = db_transact(sign_in.db, issue_token, &sign_in);

        auto_json json_t *token = sign_in.token;
        if (r < 0)
                return r;

        /* A refusal goes out before its record is written, or its time would tell which users there are. */
        if (r == 0) {
                fault_set(&caller->fault, FAULT_UNAUTHORIZED, "the email address or the password is wrong");
                call_reply_fault(call);
        }
        if (!user)
                return 0;

        (void) uuid_parse(field_text(token, "id"), &caller->principal.key);
        (void) uuid_parse(field_text(user, "organization_id"), &caller->principal.organization);
        text_set(caller->principal.key_name, "%s", email);
        r = audit_begin(&call->trace, caller, call->route->operation_id, call->body);
        if (r < 0 || !token)
                return r;
        return call_reply(call, json_pack("{sO sO so}", "token", field(token, "key"), "expires_at",
                                          field(token, "expires_at"), "user", render_user(user)));
}

int handle_sign_out(Call *call) {
        auto_json json_t *user = NULL;

        int r = load_own_user(call, &user);
        if (r >= 0)
                r = db_exec(call->caller.service->db,
                            SQL("DELETE FROM api_keys WHERE id = $1", call->caller.principal.key.text));
        return r < 0 ? r : call_reply_ok(call);
}

int handle_get_auth_config(Call *call) {
        return call_reply(call, json_pack("{ss}", "mode", "password"));
}

int handle_who_am_i(Call *call) {
        auto_json json_t *row = NULL;

        int r = db_row(call->caller.service->db, &row,
                       SQL("SELECT api_keys.*, organizations.name AS organization_name FROM api_keys "
                           "JOIN organizations ON organizations.id = organization_id WHERE api_keys.id = $1",
                           call->caller.principal.key.text));
        if (r <= 0)
                return r < 0 ? r : fail(&call->caller.fault, FAULT_UNAUTHORIZED, "the API key was revoked");

        return call_reply(
                call,
                json_merge(json_pack("{so so so}", "key_id",
                                     id_to_json("key_", call->caller.principal.key.text), "user_id",
                                     id_to_json("usr_", field_text(row, "user_id")), "organization_id",
                                     id_to_json("org_", organization_of(&call->caller))),
                           json_pick(row, "organization_name", "name", "role", "scopes", "expires_at")));
}
