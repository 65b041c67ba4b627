/* users.c: creates, lists, changes and deletes users. */
#include "lib/service/account/users.h"

#include "lib/service/account/organizations.h"
#include "lib/service/account/password.h"

Email email_normalize(const char *address) {
        Email email;

        text_to_lower(text_set(email.text, "%s", address));
        return email;
}

int user_create(Caller *caller, const NewUser *user, json_t **row) {
        Email email = email_normalize(user->email);
        Uuid id = uuid_new();
        PasswordHash hash;

        int r = organization_require(caller, &user->organization);
        if (r >= 0)
                r = password_hash(caller, user->password, &hash);
        if (r < 0)
                return r;

        /* A conflict with a row of the same ID means that the statement was sent twice, and gives that row.
         */
        r = db_row(caller->service->db, row,
                   SQL("INSERT INTO users (id, organization_id, email, role, password_hash) "
                       "VALUES ($1, $2, $3, $4, $5) "
                       "ON CONFLICT (email) DO UPDATE SET email = $3 WHERE users.id = $1 RETURNING *",
                       id.text, user->organization.text, email.text, user->role, hash.text));
        if (r == 0)
                return fail_field(&caller->fault, FAULT_CONFLICT, "email", "there is a user %s already",
                                  email.text);
        return MIN(r, 0);
}

int users_list(Caller *caller, const PageRequest *request, PageRows *ret) {
        return page_fetch(caller, request,
                          SQL("SELECT * FROM users" NEWEST_FIRST, request->after, request->limit + 1), ret);
}

typedef struct Change {
        Caller *caller;
        const Uuid *id;
        const char *role, *password_hash;
        json_t **row;
} Change;

static int apply_change(void *userdata) {
        const Change *change = userdata;
        Caller *caller = change->caller;

        int r = db_row(caller->service->db, change->row,
                       SQL("UPDATE users SET role = coalesce($2, role), "
                           " password_hash = coalesce($3, password_hash) WHERE id = $1 RETURNING *",
                           change->id->text, change->role, change->password_hash));
        if (r <= 0)
                return r < 0 ? r : fail(&caller->fault, FAULT_NOT_FOUND, "there is no such user");

        return db_exec(caller->service->db,
                       SQL("DELETE FROM api_keys WHERE user_id = $1 AND (id <> $2 OR role <> $3)",
                           change->id->text, caller->principal.key.text, field_text(*change->row, "role")));
}

int user_update(Caller *caller, const Uuid *id, const char *role, const char *password, json_t **row) {
        PasswordHash hash;

        int r = password ? password_hash(caller, password, &hash) : 0;
        if (r >= 0)
                r = db_transact(caller->service->db, apply_change,
                                &(Change) { caller, id, role, password ? hash.text : NULL, row });
        return MIN(r, 0);
}

int user_delete(Caller *caller, const Uuid *id) {
        int r = db_exec(caller->service->db, SQL("DELETE FROM users WHERE id = $1", id->text));

        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such user") : MIN(r, 0);
}
