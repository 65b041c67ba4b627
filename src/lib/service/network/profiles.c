/* profiles.c: lists, replaces and deletes egress profiles. */
#include "lib/service/network/profiles.h"

#include "lib/service/network/egress.h"
#include "lib/service/network/network_policy.h"

int egress_profiles_list(Caller *caller, const PageRequest *request, PageRows *ret) {
        return page_fetch(caller, request,
                          SQL("SELECT * FROM egress_profiles WHERE $1::text IS NULL OR name > $1 "
                              "ORDER BY name LIMIT $2",
                              request->after, request->limit + 1),
                          ret);
}

int egress_profile_put(Caller *caller, const char *name, json_t *profile, json_t **row) {
        if (!text_is_made_of(name, "abcdefghijklmnopqrstuvwxyz" DIGITS "._-", 1, 64))
                return fail_field(&caller->fault, FAULT_INVALID, "name",
                                  "a profile's name is 1 to 64 lower-case letters, digits, dots, "
                                  "dashes and underscores");

        int r = egress_profile_normalize(profile, &caller->fault);
        if (r >= 0)
                r = db_row(caller->service->db, row,
                           SQL("INSERT INTO egress_profiles VALUES ($1, $2) "
                               "ON CONFLICT (name) DO UPDATE SET profile = $2 RETURNING *",
                               name, profile));
        return r < 0 ? r : egress_enforce(caller, NULL);
}

typedef struct Deletion {
        Caller *caller;
        const char *name;
        ProfileUse *ret_use;
} Deletion;

/* The delete comes first, because it waits for transactions that are storing a policy with this profile (see
 * references.h). If a use then turns up, the transaction is rolled back. */
static int delete_unused(void *userdata) {
        const Deletion *deletion = userdata;
        Db *db = deletion->caller->service->db;
        auto_json json_t *use = NULL;

        int r = db_exec(db, SQL("DELETE FROM egress_profiles WHERE name = $1", deletion->name));
        if (r == 0)
                return fail(&deletion->caller->fault, FAULT_NOT_FOUND, "there is no such profile");
        if (r > 0)
                r = db_row(
                        db, &use,
                        SQL("SELECT sandbox_id, NULL::uuid AS organization_id, NULL::uuid AS key_id "
                            "FROM wanted_policies "
                            "WHERE policy->'profiles' ? $1 "
                            "UNION ALL SELECT NULL, NULL, key_id FROM key_bounds JOIN api_keys ON id = key_id "
                            "WHERE bounds->'network'->'profiles' ? $1 "
                            "UNION ALL SELECT NULL, organization_id, NULL FROM egress_settings "
                            "WHERE jsonb_path_query_array(settings, '$.**.profiles[*]') ? $1 LIMIT 1",
                            deletion->name));
        if (r <= 0)
                return r;

        *deletion->ret_use = (ProfileUse) {};
        text_set(deletion->ret_use->sandbox.text, "%s", field_text_or(use, "sandbox_id", ""));
        text_set(deletion->ret_use->organization.text, "%s", field_text_or(use, "organization_id", ""));
        text_set(deletion->ret_use->key.text, "%s", field_text_or(use, "key_id", ""));
        return -EBUSY;
}

int egress_profile_delete(Caller *caller, const char *name, ProfileUse *ret_use) {
        return db_transact(caller->service->db, delete_unused, &(Deletion) { caller, name, ret_use });
}
