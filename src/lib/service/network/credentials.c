/* credentials.c: see credentials.h. */
#include "lib/service/network/credentials.h"

#include "lib/egress/seal.h"

static int seal(Caller *caller, const char *owner, const char *secret, Buffer *out) {
        auto_reply IpcReply reply = {};

        int r = egress_call(caller, EGRESS_METHOD("GetSealingKey"), json_object(), &reply);
        return r < 0 ? r
                     : secret_seal(field_text(reply.body, "public_key"), organization_of(caller), owner,
                                   secret, out);
}

int credential_seal(Caller *caller, const char *id, const char *secret, Buffer *out) {
        if (!secret)
                return 0;
        for (const char *p = secret; *p; p++)
                if (*p < ' ' || *p > '~' || (*p == ' ' && (p == secret || !p[1])))
                        return fail_field(
                                &caller->fault, FAULT_INVALID, "secret",
                                "a secret must be printable ASCII, with no line end and no space at either end");
        return seal(caller, id, secret, out);
}

int proxy_password_seal(Caller *caller, const char *host, uint16_t port, const char *password, Buffer *out) {
        return seal(caller, PROXY_OWNER(host, port), password, out);
}

static int refuse_binding(Caller *caller, const json_t *credential) {
        const char *id = field_text(credential, "id"),
                   *host = json_string_value(json_array_get(field(credential, "missing"), 0));

        fault_set(
                &caller->fault, FAULT_FORBIDDEN,
                "the secret \"%.128s\" may not be sent to %s; a key with secrets:write can add that to its hosts",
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
        return r != 0 ? r
                      : fail(&caller->fault, FAULT_PRECONDITION,
                             "the hosts of the secret \"%.128s\" would take over %d KiB; remove some, or use a wildcard",
                             field_text_or(credential, "name", id), CREDENTIAL_HOSTS_KIB);
}

int credentials_bind(Caller *caller, const json_t *policy, bool may_add_hosts) {
        auto_json json_t *lacking = NULL;

        if (json_array_size(field(policy, "network_credential_rules")) == 0 &&
            json_array_size(field(policy, "header_transforms")) == 0)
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
