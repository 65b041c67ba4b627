/* keys.c: organizations and API keys. An admin key is the operator's: it manages those of every
 * organization. */
#include "api/native/handlers.h"
#include "api/native/page.h"
#include "lib/model/api_key.h"

static json_t *render_organization(const json_t *row) {
        return json_merge(json_pack("{so}", "id", id_to_json("org_", field_text(row, "id"))),
                          json_pick(row, "name", "limits", "created_at"));
}

static json_t *render_key(const json_t *row) {
        return json_merge(json_pack("{so so ss*}", "id", id_to_json("key_", field_text(row, "id")),
                                    "organization_id", id_to_json("org_", field_text(row, "organization_id")),
                                    "key", field_text(row, "key")),
                          json_pick(row, "name", "role", "prefix", "scopes", "expires_at", "created_at"));
}

int handle_create_organization(Call *call) {
        const char *name = field_text(call->body, "name");
        auto_json json_t *row = NULL;
        Uuid id = uuid_new();

        /* The same ID is this statement's own earlier try. */
        int r = db_row(
                call->caller.service->db, &row,
                SQL("INSERT INTO organizations (id, name) VALUES ($1, $2) "
                    "ON CONFLICT (name) DO UPDATE SET name = $2 WHERE organizations.id = $1 RETURNING *",
                    id.text, name));
        if (r == 0)
                return fail_field(&call->caller.fault, FAULT_CONFLICT, "name",
                                  "there is an organization \"%s\" already", name);
        return r < 0 ? r : call_reply(call, render_organization(row));
}

int handle_list_organizations(Call *call) {
        return list_newest_first(call, "SELECT * FROM organizations" NEWEST_FIRST, render_organization);
}

int handle_list_keys(Call *call) {
        return list_newest_first(
                call, "SELECT * FROM (SELECT * FROM api_keys WHERE user_id IS NULL) AS keys" NEWEST_FIRST,
                render_key);
}

int take_organization(Call *call, Uuid *ret) {
        const char *named = field_text(call->body, "organization_id");
        Fault *fault = &call->caller.fault;

        *ret = call->caller.principal.organization;
        int r = named ? id_parse("org_", named, "organization_id", ret, fault) : 0;
        if (r >= 0)
                r = db_exec(call->caller.service->db,
                            SQL("SELECT FROM organizations WHERE id = $1", ret->text));
        return r == 0 ? fail_field(fault, FAULT_NOT_FOUND, "organization_id", "there is no such organization")
                      : MIN(r, 0);
}

/* Empty if it never does. */
static int take_expiry(Call *call, Timestamp *ret) {
        const char *at = field_text(call->body, "expires_at"), *in = field_text(call->body, "expires_in");
        Fault *fault = &call->caller.fault;
        usec_t now = wall_clock(), time = 0;

        *ret = (Timestamp) {};
        if (at && in)
                return fail_field(fault, FAULT_INVALID, "expires_in",
                                  "give expires_at or expires_in, not both");
        if (in && duration_parse(in, &time) < 0)
                return fail_field(fault, FAULT_INVALID, "expires_in",
                                  "expires_in must be a duration such as 12h or 90d");
        if (at && (timestamp_parse(at, &time) < 0 || time <= now))
                return fail_field(fault, FAULT_INVALID, "expires_at",
                                  "expires_at must be a time to come, such as 2040-01-31T09:00:00Z");
        if (at || in)
                *ret = timestamp_format(in ? now + time : time);
        return 0;
}

int handle_create_key(Call *call) {
        const char *role = field_text_or(call->body, "role", "user");
        auto_json json_t *row = NULL;
        Uuid organization;
        Timestamp end;

        for_each_text(scope, field(call->body, "scopes"))
                if (!streq(role, "admin") && (startswith(scope, "admin:") || startswith(scope, "metrics:")))
                        return fail_field(&call->caller.fault, FAULT_INVALID, "scopes",
                                          "the scope %s needs the role admin", scope);

        int r = take_expiry(call, &end);
        if (r >= 0)
                r = take_organization(call, &organization);
        if (r >= 0)
                r = key_create(call->caller.service->db,
                               &(NewKey) { organization.text, field_text(call->body, "name"), role,
                                           field(call->body, "scopes"),
                                           .expires_at = end.text[0] ? end.text : NULL },
                               &row);
        return r < 0 ? r : call_reply(call, render_key(row));
}

#define LASTING_ADMIN_KEYS                                                                                   \
        "SELECT FROM api_keys WHERE role = 'admin' AND scopes IS NULL AND expires_at IS NULL"

static int delete_key(void *userdata) {
        Call *call = userdata;
        Db *db = call->caller.service->db;

        /* Locked, so that the last two admins cannot remove each other at once. */
        int r = db_exec(db, SQL(LASTING_ADMIN_KEYS " ORDER BY id FOR UPDATE"));
        if (r >= 0)
                r = db_exec(db, SQL("DELETE FROM api_keys WHERE id = $1", call->id.text));
        if (r == 0)
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such key");
        if (r >= 0)
                r = db_exec(db, SQL(LASTING_ADMIN_KEYS " LIMIT 1"));
        if (r == 0)
                return fail(&call->caller.fault, FAULT_PRECONDITION,
                            "that is the last admin key with no scopes and no expiry; create another first");
        return r;
}

int handle_delete_key(Call *call) {
        int r = db_transact(call->caller.service->db, delete_key, call);
        return r < 0 ? r : call_reply_ok(call);
}
