/* egress.c: see egress.h. */
#include "lib/service/network/egress.h"

#include "lib/base/text.h"
#include "lib/egress/seal.h"
#include "lib/rack/rack.h"
#include "lib/service/network/credentials.h"

#define EGRESS_TIMEOUT MINUTE

/* The statement takes the wanted names and gives those that exist. */
static int hold(Caller *caller, const Query *query, const json_t *wanted, const char **ret_missing) {
        auto_json json_t *rows = NULL, *found = json_array();

        int r = json_array_size(wanted) > 0 ? db_rows(caller->service->db, &rows, query) : 0;
        for_each_item(row, rows)
                json_array_append(found, field(row, "name"));
        for_each_text(name, wanted)
                if (r >= 0 && !array_has_text(found, name))
                        *ret_missing = name;
        return r;
}

static int hold_references(Caller *caller, const json_t *policy, const char *name) {
        auto_json json_t *credentials = json_array();
        const json_t *profiles = field(policy, "profiles");
        const char *missing = NULL;

        for_each_item(rule, field(policy, "network_credential_rules"))
                for_each_item(binding, field(rule, "credential_header_bindings"))
                        json_array_append(credentials, field(binding, "credential_reference_id"));

        int r = hold(caller,
                     SQL("SELECT name FROM egress_profiles WHERE $1::jsonb ? name FOR KEY SHARE", profiles),
                     profiles, &missing);
        if (missing)
                return fail_field(&caller->fault, FAULT_INVALID, FORMAT("%s.profiles", name),
                                  "there is no profile \"%s\"; GET /v1/egress-profiles lists them", missing);
        if (r >= 0)
                r = hold(
                        caller,
                        SQL("SELECT id AS name FROM credentials WHERE organization_id = $1 AND deleted_at IS NULL "
                            " AND $2::jsonb ? id::text FOR KEY SHARE",
                            organization_of(caller), credentials),
                        credentials, &missing);
        if (missing)
                return fail_field(&caller->fault, FAULT_INVALID, FORMAT("%s.network_credential_rules", name),
                                  "there is no credential %s; GET /v1/credential-references lists them",
                                  missing);
        return MIN(r, 0);
}

int network_policy_hold_references(Caller *caller, const json_t *policy, const char *name) {
        int r = hold_references(caller, policy, name);

        return r < 0 ? r
                     : credentials_bind(caller, policy,
                                        scopes_allow(&caller->principal.scopes, "secrets:write"));
}

int network_policy_hold_inherited(Caller *caller, const json_t *policy) {
        int r = hold_references(caller, policy, "network_policy");

        return r < 0 ? r : credentials_bind(caller, policy, false);
}

int egress_call(Caller *caller, const char *method, json_t *parameters, IpcReply *reply) {
        return ipc_call(EGRESS_ADDRESS, method, parameters, after(EGRESS_TIMEOUT), reply, &caller->fault) < 0
                       ? FAULTED
                       : 0;
}

int egress_token_key(Caller *caller, uint8_t ret[32]) {
        auto_reply IpcReply reply = {};
        auto_buffer Buffer key = {};

        int r = egress_call(caller, EGRESS_METHOD("GetTokenKey"), json_object(), &reply);
        if (r >= 0)
                r = buffer_append_hex(&key, field_text_or(reply.body, "key", ""));
        if (r < 0)
                return r;
        if (key.size != DERIVED_KEY_SIZE)
                return -EBADMSG;

        memcpy(ret, buffer_data(&key), key.size);
        return 0;
}

/* A node with no sandbox in memory has no gateway. */
static int refresh_other_nodes(Caller *caller, const char *organization) {
        auto_json json_t *rows = NULL;

        int result = db_rows(
                caller->service->db, &rows,
                SQL("SELECT DISTINCT node_id FROM sandboxes WHERE node_id <> $1 AND organization_id = coalesce($2, organization_id) "
                    " AND state NOT IN ('suspended', 'stopped', 'deleted', 'failed')",
                    rack_own_node(), organization));
        for_each_item(row, rows) {
                auto_reply IpcReply reply = {};

                if (rack_call(field_text(row, "node_id"), EGRESS_METHOD("Refresh"),
                              json_pack("{ss*}", "organization", organization), after(EGRESS_TIMEOUT), &reply,
                              &caller->fault) < 0)
                        result = FAULTED;
        }
        return result;
}

int egress_enforce(Caller *caller, const char *organization) {
        if (egress_call(caller, EGRESS_METHOD("Refresh"), json_pack("{ss*}", "organization", organization),
                        NULL) >= 0 &&
            (!rack_own_node() || refresh_other_nodes(caller, organization) >= 0))
                return 0;

        Fault cause = caller->fault;
        return fail(&caller->fault, FAULT_UNAVAILABLE,
                    "the change is stored, and may not be enforced yet; send it again (%.300s)",
                    cause.message);
}
