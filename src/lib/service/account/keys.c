/* keys.c: issues, lists and revokes API keys. */
#include "lib/service/account/keys.h"

#include "lib/model/api_key.h"
#include "lib/service/account/organizations.h"

#define LASTING_ADMIN_KEYS                                                                                   \
        "SELECT FROM api_keys WHERE role = 'admin' AND scopes IS NULL AND expires_at IS NULL "               \
        " AND organization_is_active(organization_id)"

int admin_keys_lock(Db *db) {
        return db_exec(db, SQL(LASTING_ADMIN_KEYS " ORDER BY id FOR UPDATE"));
}

int admin_key_remains(Db *db) {
        return db_exec(db, SQL(LASTING_ADMIN_KEYS " LIMIT 1"));
}

int key_check_scopes(const KeyRequest *request, Fault *fault) {
        if (streq(request->role, "admin"))
                return 0;

        for_each_text(scope, request->scopes)
                if (startswith(scope, "admin:") || startswith(scope, "metrics:"))
                        return fail_field(fault, FAULT_INVALID, "scopes", "the scope %s needs the role admin",
                                          scope);
        return 0;
}

int key_issue(Caller *caller, const KeyRequest *request, json_t **row) {
        NewKey key = { request->organization.text, request->name, request->role, .scopes = request->scopes };
        Timestamp end;

        if (request->expires_at != NEVER) {
                end = timestamp_format(request->expires_at);
                key.expires_at = end.text;
        }

        int r = key_check_scopes(request, &caller->fault);
        if (r >= 0)
                r = organization_require(caller, &request->organization);
        if (r >= 0)
                r = key_create(caller->service->db, &key, row);
        return MIN(r, 0);
}

int keys_list(Caller *caller, const PageRequest *request, PageRows *ret) {
        return page_fetch(caller, request,
                          SQL("SELECT * FROM (" SELECT_KEYS "WHERE user_id IS NULL) AS keys" NEWEST_FIRST,
                              request->after, request->limit + 1),
                          ret);
}

typedef struct Revocation {
        Caller *caller;
        const Uuid *id;
} Revocation;

static int delete_key(void *userdata) {
        const Revocation *revocation = userdata;
        Fault *fault = &revocation->caller->fault;
        Db *db = revocation->caller->service->db;

        int r = admin_keys_lock(db);
        if (r < 0)
                return r;

        r = db_exec(db, SQL("DELETE FROM api_keys WHERE id = $1", revocation->id->text));
        if (r <= 0)
                return r < 0 ? r : fail(fault, FAULT_NOT_FOUND, "there is no such key");

        r = admin_key_remains(db);
        if (r == 0)
                return fail(fault, FAULT_PRECONDITION,
                            "that is the last admin key with no scopes and no expiry; create another first");
        return r;
}

int key_revoke(Caller *caller, const Uuid *id) {
        return db_transact(caller->service->db, delete_key, &(Revocation) { caller, id });
}

int key_load_own(Caller *caller, json_t **row) {
        int r = db_row(caller->service->db, row,
                       SQL("SELECT api_keys.*, organizations.name AS organization_name FROM api_keys "
                           "JOIN organizations ON organizations.id = organization_id WHERE api_keys.id = $1",
                           caller->principal.key.text));

        return r == 0 ? fail(&caller->fault, FAULT_UNAUTHORIZED, "the API key was revoked") : MIN(r, 0);
}
