/* references.c: checks and locks what a network policy refers to, and binds its credentials to their hosts.
 */
#include "lib/service/network/references.h"

#include "lib/service/access/action.h"
#include "lib/service/network/network_policy.h"

/* Runs a query that locks the rows with the wanted names and gives each as "name". If a name has no row, this
 * sets *ret_missing to it. */
static int lock_rows(Caller *caller, const Query *query, const json_t *wanted, const char **ret_missing) {
        auto_json json_t *rows = NULL, *found = json_array();

        int r = json_array_size(wanted) > 0 ? db_rows(caller->service->db, &rows, query) : 0;
        if (r < 0)
                return r;

        for_each_item(row, rows)
                json_array_append(found, field(row, "name"));
        for_each_text(name, wanted)
                if (!array_has_text(found, name))
                        *ret_missing = name;
        return 0;
}

static int hold_profiles(Caller *caller, const json_t *policy, const char *name) {
        const json_t *profiles = field(policy, "profiles");
        const char *missing = NULL;

        int r = lock_rows(
                caller,
                SQL("SELECT name FROM egress_profiles WHERE $1::jsonb ? name FOR KEY SHARE", profiles),
                profiles, &missing);
        if (missing)
                return fail_field(&caller->fault, FAULT_INVALID, FORMAT("%s.profiles", name),
                                  "there is no profile \"%s\"; GET /v1/egress-profiles lists them", missing);
        return r;
}

static int hold_credentials(Caller *caller, const json_t *policy, const char *name) {
        auto_json json_t *ids = json_array();
        const char *missing = NULL;

        for_each_item(rule, field(policy, "network_credential_rules"))
                for_each_item(binding, field(rule, "credential_header_bindings"))
                        json_array_append(ids, field(binding, "credential_reference_id"));

        int r = lock_rows(caller,
                          SQL("SELECT id AS name FROM credentials WHERE organization_id = $1 "
                              " AND deleted_at IS NULL AND $2::jsonb ? id::text FOR KEY SHARE",
                              organization_of(caller), ids),
                          ids, &missing);
        if (missing)
                return fail_field(&caller->fault, FAULT_INVALID, FORMAT("%s.network_credential_rules", name),
                                  "there is no credential %s; GET /v1/credential-references lists them",
                                  missing);
        return r;
}

static int refuse_binding(Caller *caller, const json_t *credential) {
        const char *id = field_text(credential, "id"),
                   *host = json_string_value(json_array_get(field(credential, "missing"), 0));

        fault_set(&caller->fault, FAULT_FORBIDDEN,
                  "the secret \"%.128s\" may not be sent to %s; "
                  "a key with secrets:write can add that to its hosts",
                  field_text_or(credential, "name", id), host);
        fault_add_detail(&caller->fault, "reason", "host_not_allowed");
        fault_add_detail(&caller->fault, "credential_reference_id", id);
        fault_add_detail(&caller->fault, "host", host);
        return FAULTED;
}

static int add_hosts(Caller *caller, const json_t *credential) {
        const char *id = field_text(credential, "id");

        int r = db_exec(caller->service->db,
                        SQL("UPDATE credentials SET hosts = hosts_union(hosts, $2), updated_at = now() "
                            "WHERE id = $1 AND length(hosts_union(hosts, $2)::text) <= $3",
                            id, field(credential, "missing"), CREDENTIAL_HOSTS_KIB * KIB));
        if (r == 0)
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "the hosts of the secret \"%.128s\" would take over %d KiB; "
                            "remove some, or use a wildcard",
                            field_text_or(credential, "name", id), CREDENTIAL_HOSTS_KIB);
        return r;
}

bool network_policy_binds_credentials(const json_t *policy) {
        return json_array_size(field(policy, "network_credential_rules")) > 0 ||
               json_array_size(field(policy, "header_transforms")) > 0;
}

/* Makes sure that each credential which the policy binds may be sent to the hosts that it is bound to. */
static int bind_credentials(Caller *caller, const json_t *policy, bool may_add_hosts) {
        auto_json json_t *lacking = NULL;

        if (!network_policy_binds_credentials(policy))
                return 0;

        /* No lock is needed against a host being removed meanwhile, since the gateway checks each request. */
        int r = db_rows(
                caller->service->db, &lacking,
                SQL("SELECT id, name, jsonb_agg(DISTINCT host) AS missing "
                    "FROM policy_bindings($2) JOIN credentials ON id = credential::uuid "
                    "WHERE organization_id = $1 AND deleted_at IS NULL AND NOT hosts_cover(hosts, host) "
                    "GROUP BY id ORDER BY id",
                    organization_of(caller), policy));
        for_each_item(credential, lacking)
                if (r >= 0)
                        r = may_add_hosts ? add_hosts(caller, credential)
                                          : refuse_binding(caller, credential);
        return MIN(r, 0);
}

static int hold(Caller *caller, const json_t *policy, const char *name, bool may_add_hosts) {
        int r = hold_profiles(caller, policy, name);
        if (r >= 0)
                r = hold_credentials(caller, policy, name);
        return r < 0 ? r : bind_credentials(caller, policy, may_add_hosts);
}

int network_policy_hold_references(Caller *caller, const json_t *policy, const char *name) {
        return hold(caller, policy, name, is_authorized(&caller->principal, ACTION_BIND_SECRETS));
}

int network_policy_hold_inherited(Caller *caller, const json_t *policy) {
        return hold(caller, policy, "network_policy", false);
}
