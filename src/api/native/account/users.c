/* users.c: the routes for users, and for signing in and out. */
#include "lib/service/account/users.h"

#include "api/native/account/handlers.h"
#include "api/native/page.h"
#include "api/router/audit.h"
#include "lib/service/account/sign_in.h"

static json_t *render_user(const json_t *row) {
        return json_merge(json_pack("{so so}", "id", id_to_json("usr_", field_text(row, "id")),
                                    "organization_id",
                                    id_to_json("org_", field_text(row, "organization_id"))),
                          json_pick(row, "email", "role", "created_at"));
}

int handle_create_user(Call *call) {
        NewUser user = {
                .email = field_text(call->body, "email"),
                .role = field_text_or(call->body, "role", "user"),
                .password = field_text(call->body, "password"),
        };
        auto_json json_t *row = NULL;

        int r = parse_organization(call, &user.organization);
        if (r >= 0)
                r = user_create(&call->caller, &user, &row);
        return r < 0 ? r : call_reply(call, render_user(row));
}

int handle_list_users(Call *call) {
        return page_serve(call, BY_ID, users_list, render_user);
}

int handle_update_user(Call *call) {
        auto_json json_t *row = NULL;

        int r = user_update(&call->caller, &call->id, field_text(call->body, "role"),
                            field_text(call->body, "password"), &row);
        return r < 0 ? r : call_reply(call, render_user(row));
}

int handle_delete_user(Call *call) {
        int r = user_delete(&call->caller, &call->id);

        return r < 0 ? r : call_reply_ok(call);
}

/* Only a user's attempt goes into the audit trail, and not that of an API key. */
int handle_change_password(Call *call) {
        auto_json json_t *user = NULL;

        int r = sign_in_load_user(&call->caller, &user);
        if (r >= 0)
                r = audit_begin(&call->trace, &call->caller, call->route->operation_id, call->body);
        if (r >= 0)
                r = sign_in_change_password(&call->caller, field_text(call->body, "current_password"),
                                            field_text(call->body, "new_password"), &user);
        return r < 0 ? r : call_reply(call, render_user(user));
}

int handle_sign_in(Call *call) {
        auto_json json_t *user = NULL, *token = NULL;

        int r = sign_in(&call->caller, field_text(call->body, "email"), field_text(call->body, "password"),
                        &user, &token);
        if (r < 0)
                return r;

        /* Only attempts on users who exist go into the audit trail. A refusal is therefore sent before its
         * record is written, or its delay would tell which users exist. */
        if (!token) {
                fault_set(&call->caller.fault, FAULT_UNAUTHORIZED,
                          "the email address or the password is wrong");
                call_reply_fault(call);
        }
        if (user)
                r = audit_begin(&call->trace, &call->caller, call->route->operation_id, call->body);
        if (r < 0 || !token)
                return r;

        return call_reply(call, json_pack("{sO sO so}", "token", field(token, "key"), "expires_at",
                                          field(token, "expires_at"), "user", render_user(user)));
}

int handle_sign_out(Call *call) {
        int r = sign_out(&call->caller);

        return r < 0 ? r : call_reply_ok(call);
}

int handle_get_auth_config(Call *call) {
        return call_reply(call, json_pack("{ss}", "mode", "password"));
}
