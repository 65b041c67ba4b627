/* secrets.c: E2B's secrets, which are the native API's credentials. */
#include "api/e2b/network/secrets.h"
#include "api/e2b/handlers.h"
#include "api/e2b/network/egress_proxy.h"
#include "api/e2b/network/network.h"
#include "lib/base/text.h"
#include "lib/egress/sealed.h"
#include "lib/service/network/credentials.h"
#include "lib/service/network/network_policy.h"

#define ID_PREFIX "sec_"
#define PLACEHOLDER "'${e2b.secrets.' || coalesce('v2.' || placeholder, name) || '}'"
#define COLUMNS                                                                                              \
        " id, name, version, metadata, hosts, placeholder, sealed_placeholder, created_at, updated_at "
#define OWN_ROWS " FROM credentials WHERE organization_id = $1 AND deleted_at IS NULL AND name IS NOT NULL "

static json_t *placeholder_of(const Call *call, const json_t *row) {
        auto_json json_t *own = json_pick(row, "placeholder", "sealed_placeholder");

        if (field_open(SECRET_SHOWN, organization_of(&call->caller), own, "placeholder", &(Fault) {}) < 0)
                return NULL;
        return field(own, "placeholder")
                       ? json_sprintf("${e2b.secrets.v2.%s}", field_text(own, "placeholder"))
                       : json_sprintf("${e2b.secrets.%s}", field_text(row, "name"));
}

static json_t *render_without_placeholder(const json_t *row) {
        Uuid id = uuid_compact(field_text(row, "id"));

        /* clang-format off */
return json_pack("{ss+ sO sO sO sO sO sO sb}",
        "secretID", ID_PREFIX, id.text,
        "name", field(row, "name"),
        "currentVersion", field(row, "version"),
        "metadata", field(row, "metadata"),
        "hosts", field(row, "hosts"),
        "createdAt", field(row, "created_at"),
        "updatedAt", field(row, "updated_at"),
        "randomizedPlaceholder", field(row, "placeholder") != NULL);
        /* clang-format on */
}

static json_t *render_secret(const Call *call, const json_t *row) {
        return json_merge(render_without_placeholder(row),
                          json_pack("{so}", "placeholder", placeholder_of(call, row)));
}

static int load_secret(Call *call, const char *name, json_t **row) {
        int r = db_row(call->caller.service->db, row,
                       SQL("SELECT" COLUMNS OWN_ROWS "AND ($2 IN (name, '" ID_PREFIX
                           "' || replace(id::text, '-', '')) OR name = lower($2))",
                           organization_of(&call->caller), name));

        return r == 0 ? fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such secret") : r;
}

static int reply_with_secret(Call *call, const char *name, bool with_placeholder) {
        auto_json json_t *row = NULL;

        int r = load_secret(call, name, &row);
        return r < 0 ? r
                     : e2b_reply(call, with_placeholder ? render_secret(call, row)
                                                        : render_without_placeholder(row));
}

int e2b_get_secret(Call *call) {
        return reply_with_secret(call, call->name,
                                 !STR_IN_SET(http_query(call->http, "includePlaceholder"), "false", "False"));
}

int e2b_list_secrets(Call *call) {
        E2bPage page;

        int r = e2b_page_begin(call, &page);
        return r < 0 ? r
                     : e2b_page_reply(call, &page,
                                      SQL("SELECT" COLUMNS OWN_ROWS
                                          "AND ($2::uuid IS NULL OR id < $2) ORDER BY id DESC LIMIT $3",
                                          organization_of(&call->caller), page.after, page.limit + 1),
                                      render_secret);
}

/* Gives an object with a new randomized placeholder, clear or sealed, and its hash. */
static int make_placeholder(Caller *caller, json_t **ret) {
        Secret random = secret_new();
        Digest hash = sha256_hex(random.text, strlen(random.text));
        Sealer sealer;

        *ret = json_pack("{ss ss}", "placeholder", random.text, "hash", hash.text);
        int r = *ret ? sealer_load(caller->service->db, &sealer, &caller->fault) : -ENOMEM;
        return r < 0 ? r : field_seal(&sealer, SECRET_SHOWN, organization_of(caller), *ret, "placeholder");
}

int e2b_create_secret(Call *call) {
        char *name = FORMAT("%s", field_text(call->body, "name"));
        auto_json json_t *random = NULL;
        auto_buffer Buffer sealed = {};
        Uuid id = uuid_new();

        text_to_lower(name);
        if (startswith(name, ID_PREFIX) || startswith(name, "v2."))
                return fail(&call->caller.fault, FAULT_INVALID,
                            "a secret's name cannot begin with " ID_PREFIX " or v2.");

        int r = credential_hosts_normalize(field(call->body, "hosts"), &call->caller.fault);
        if (r >= 0 && field_bool(call->body, "randomizedPlaceholder"))
                r = make_placeholder(&call->caller, &random);
        if (r >= 0)
                r = credential_seal(&call->caller, id.text, field_text(call->body, "value"), &sealed);
        if (r < 0)
                return r;

        r = db_exec(
                call->caller.service->db,
                SQL("INSERT INTO credentials (id, organization_id, name, request, sealed_secret, metadata, placeholder, sealed_placeholder, hosts, hosts_were_given) "
                    "SELECT $1, $2, $3, jsonb_build_object('provider', 'builtin', 'name', $3::text), $4, coalesce($5, jsonb '{}'), "
                    " coalesce($6::jsonb->>'placeholder', $6->>'hash'), $6->>'sealed_placeholder', hosts_union('[]', $8), $8 IS NOT NULL "
                    "WHERE (SELECT count(*) FROM credentials WHERE organization_id = $2 AND deleted_at IS NULL) < $7 ON CONFLICT DO NOTHING",
                    id.text, organization_of(&call->caller), name, buffer_data(&sealed),
                    field(call->body, "metadata"), random, CREDENTIALS_MAX, field(call->body, "hosts")));
        if (r == 0)
                return fail(&call->caller.fault, FAULT_CONFLICT,
                            "there is a secret \"%s\" already, or there are %d", name, CREDENTIALS_MAX);
        return r < 0 ? r : reply_with_secret(call, name, true);
}

int e2b_update_secret(Call *call) {
        auto_json json_t *row = NULL;
        auto_buffer Buffer sealed = {};

        int r = load_secret(call, call->name, &row);
        if (r >= 0)
                r = credential_hosts_normalize(field(call->body, "hosts"), &call->caller.fault);
        if (r >= 0)
                r = credential_seal(&call->caller, field_text(row, "id"), field_text(call->body, "value"),
                                    &sealed);
        if (r >= 0)
                r = db_exec(
                        call->caller.service->db,
                        SQL("UPDATE credentials SET sealed_secret = $2, metadata = coalesce($3, metadata), version = version + 1, updated_at = now(), "
                            " hosts = hosts_union('[]', coalesce($4, hosts)), hosts_were_given = hosts_were_given OR $4 IS NOT NULL "
                            "WHERE id = $1 AND deleted_at IS NULL AND sealed_secret IS DISTINCT FROM $2",
                            field_text(row, "id"), buffer_data(&sealed), field(call->body, "metadata"),
                            field(call->body, "hosts")));
        if (r >= 0)
                r = egress_enforce(&call->caller, organization_of(&call->caller));
        return r < 0 ? r : reply_with_secret(call, call->name, false);
}

/* Unlike a credential, it can go while a sandbox names it. That one's requests are refused from then on. */
int e2b_delete_secret(Call *call) {
        auto_json json_t *row = NULL;

        int r = load_secret(call, call->name, &row);
        if (r >= 0)
                r = db_exec(
                        call->caller.service->db,
                        SQL("UPDATE credentials SET sealed_secret = NULL, deleted_at = now() WHERE id = $1",
                            field_text(row, "id")));
        if (r >= 0)
                r = egress_enforce(&call->caller, organization_of(&call->caller));
        return r < 0 ? r : e2b_reply_empty(call);
}

static int add_proxy_password(Caller *caller, const json_t *proxy, json_t *secrets) {
        const char *password = field_text_or(proxy, "password", "");
        auto_buffer Buffer sealed = {};
        ProxyAddress address;

        if (!password[0])
                return 0;

        int r = e2b_proxy_address(proxy, &address, &caller->fault);
        if (r >= 0)
                r = proxy_password_seal(caller, address.host, address.port, password, &sealed);
        return r >= 0 && json_object_set_new(secrets, SEALED_PROXY_PASSWORD,
                                             json_string(buffer_data(&sealed))) < 0
                       ? -ENOMEM
                       : r;
}

int e2b_load_secrets(Call *call, const json_t *options, json_t **ret) {
        auto_json json_t *row = NULL;

        int r = field(options, "rules")
                        ? db_row(call->caller.service->db, &row,
                                 SQL("SELECT jsonb_object_agg(stand_in, id) AS ids FROM ("
                                     " SELECT " PLACEHOLDER " AS stand_in, id" OWN_ROWS
                                     "  AND sealed_placeholder IS NULL AND strpos(lower($2::jsonb::text), lower(" PLACEHOLDER
                                     ")) > 0 "
                                     " UNION ALL SELECT '${e2b.secrets.v2.' || found[1] || '}', id "
                                     " FROM regexp_matches(lower($2::jsonb::text), '[$][{]e2b[.]secrets[.]v2[.]([0-9a-f]{64})[}]', 'g') AS found, "
                                     "  (SELECT id, placeholder" OWN_ROWS
                                     "AND sealed_placeholder IS NOT NULL) AS sealed "
                                     " WHERE placeholder = placeholder_hash(found[1])) AS named",
                                     organization_of(&call->caller), field(options, "rules")))
                        : 0;
        *ret = field(row, "ids") ? json_incref(field(row, "ids")) : json_object();
        return r < 0 ? r : add_proxy_password(&call->caller, field(options, "egressProxy"), *ret);
}

int e2b_seal_rules(Call *call, json_t *changes) {
        Caller *caller = &call->caller;
        Sealer sealer;

        if (!field(field(changes, "network_policy"), "header_transforms"))
                return 0;

        int r = sealer_load(caller->service->db, &sealer, &caller->fault);
        return r < 0 ? r : e2b_rules_seal(&sealer, organization_of(caller), changes);
}

int e2b_open_rules(Call *call, const json_t *sandbox) {
        return field_open(SECRET_SHOWN, organization_of(&call->caller), field(sandbox, "e2b_network"),
                          "rules", &call->caller.fault);
}

json_t *e2b_salted_body(const Call *call) {
        const json_t *network = field(call->body, "network");

        return field(network, "rules") || field(network, "egressProxy")
                       ? json_pack("[Os]", call->body, http_header(call->http, "idempotency-key"))
                       : json_incref(call->body);
}
