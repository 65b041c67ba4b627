/* stored_bounds.c: the queries for the bounds of keys and sandboxes. */
#include "lib/service/access/stored_bounds.h"

int bounds_of_key(Caller *caller, const char *key, Bounds *bounds) {
        auto_json json_t *row = NULL;

        if (!key)
                return bounds_combine(NULL, bounds);

        int r = db_row(caller->service->db, &row,
                       SQL("SELECT bounds_of(lineage) AS documents FROM api_keys WHERE id = $1", key));
        if (r == 0)
                return fail(&caller->fault, FAULT_UNAUTHORIZED, "the API key was revoked");
        return r < 0 ? r : bounds_combine(field(row, "documents"), bounds);
}

int bounds_of_sandbox(Caller *caller, const Uuid *sandbox, Bounds *bounds) {
        auto_json json_t *row = NULL;

        if (caller->is_internal)
                return bounds_combine(NULL, bounds);

        int r = db_row(caller->service->db, &row,
                       SQL("SELECT bounds_of(owner_keys) AS documents FROM sandboxes "
                           "WHERE id = $1 AND" SANDBOX_IN_SCOPE(2, 3),
                           sandbox->text, CALLER_SCOPE(caller)));
        if (r == 0)
                return fail(&caller->fault, FAULT_NOT_FOUND, "there is no such sandbox");
        return r < 0 ? r : bounds_combine(field(row, "documents"), bounds);
}

int bounds_load_profiles(Caller *caller, const Bounds *bounds, const json_t *policy, json_t **ret) {
        auto_json json_t *row = NULL;

        int r = db_row(caller->service->db, &row,
                       SQL("SELECT jsonb_object_agg(name, profile) AS profiles FROM egress_profiles "
                           "WHERE $1::jsonb ? name OR jsonb_path_query_array($2, '$[*].profiles[*]') ? name",
                           field(policy, "profiles"), bounds->ceilings));
        *ret = json_incref(field(row, "profiles"));
        return MIN(r, 0);
}
