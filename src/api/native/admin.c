/* admin.c: organizations and API keys. An admin key is the operator's: it manages those of every
 * organization. */
#include "api/native/handlers.h"
#include "api/native/page.h"
#include "lib/store/key.h"

static json_t *render_organization(const json_t *row) {
        return json_merge(json_pack("{so}", "id", id_to_json("org_", field_text(row, "id"))),
                          json_pick(row, "name", "created_at"));
}

static json_t *render_key(const json_t *row) {
        return json_merge(json_pack("{so so ss*}", "id", id_to_json("key_", field_text(row, "id")),
                                    "organization_id", id_to_json("org_", field_text(row, "organization_id")),
                                    "key", field_text(row, "key")),
                          json_pick(row, "name", "role", "prefix", "created_at"));
}

int handle_create_organization(Call *call) {
        const char *name = field_text(call->body, "name");
        auto_json json_t *row = NULL;
        Uuid id = uuid_new();

        /* The same ID is this statement's own earlier try. */
        int r = db_row(
                call->caller.api->db, &row,
                SQL("INSERT INTO organizations (id, name) VALUES ($1, $2) "
                    "ON CONFLICT (name) DO UPDATE SET name = $2 WHERE organizations.id = $1 RETURNING *",
                    id.text, name));
        if (r == 0)
                return fail_field(&call->caller.fault, FAULT_CONFLICT, "name",
                                  "there is an organization \"%s\" already", name);
        return r < 0 ? r : call_reply(call, render_organization(row));
}

static int list_newest_first(Call *call, const char *statement, json_t *(*render)(const json_t *row)) {
        Page page;
        int r = page_begin(call, BY_ID, &page);
        return r < 0 ? r : page_reply(call, &page, SQL(statement, page.after, page.limit + 1), render);
}

#define NEWEST_FIRST " WHERE $1::uuid IS NULL OR id < $1 ORDER BY id DESC LIMIT $2"

int handle_list_organizations(Call *call) {
        return list_newest_first(call, "SELECT * FROM organizations" NEWEST_FIRST, render_organization);
}

int handle_list_keys(Call *call) {
        return list_newest_first(call, "SELECT * FROM api_keys" NEWEST_FIRST, render_key);
}

int handle_create_key(Call *call) {
        const char *named = field_text(call->body, "organization_id");
        Uuid organization = call->caller.organization;
        Fault *fault = &call->caller.fault;
        auto_json json_t *row = NULL;

        int r = named ? id_parse("org_", named, "organization_id", &organization, fault) : 0;
        if (r >= 0)
                r = key_create(call->caller.api->db, organization.text, field_text(call->body, "name"),
                               field_text_or(call->body, "role", "user"), &row);
        if (r == 0)
                return fail_field(fault, FAULT_NOT_FOUND, "organization_id", "there is no such organization");
        return r < 0 ? r : call_reply(call, render_key(row));
}

static int delete_key(void *userdata) {
        Call *call = userdata;
        Db *db = call->caller.api->db;

        /* Locked, so that the last two admins cannot remove each other at once. */
        int r = db_exec(db, SQL("SELECT FROM api_keys WHERE role = 'admin' ORDER BY id FOR UPDATE"));
        if (r >= 0)
                r = db_exec(db, SQL("DELETE FROM api_keys WHERE id = $1", call->id.text));
        if (r == 0)
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such key");
        if (r >= 0)
                r = db_exec(db, SQL("SELECT FROM api_keys WHERE role = 'admin' LIMIT 1"));
        if (r == 0)
                return fail(&call->caller.fault, FAULT_PRECONDITION,
                            "that is the last admin key; create another first");
        return r;
}

int handle_delete_key(Call *call) {
        int r = db_transact(call->caller.api->db, delete_key, call);
        return r < 0 ? r : call_reply(call, json_pack("{sb}", "ok", true));
}
