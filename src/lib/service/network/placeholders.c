/* placeholders.c: makes, shows and finds the placeholders of credentials. */
#include "lib/service/network/placeholders.h"

#include "lib/egress/sealed.h"

int placeholder_generate(Caller *caller, json_t **ret) {
        Secret random = secret_new();
        Digest hash = sha256_hex(random.text, strlen(random.text));
        auto_json json_t *columns = json_pack("{ss}", "placeholder", random.text);
        Sealer sealer;

        int r = columns ? sealer_load(caller->service->db, &sealer, &caller->fault) : -ENOMEM;
        if (r >= 0)
                r = field_seal(&sealer, SECRET_SHOWN, organization_of(caller), columns, "placeholder");
        if (r < 0)
                return r;

        /* The placeholder is still there if secrets must stay in the clear for now: see sealed.h. */
        if (!field(columns, "placeholder") &&
            json_object_set_new(columns, "placeholder", json_string(hash.text)) < 0)
                return -ENOMEM;

        *ret = TAKE_PTR(columns);
        return 0;
}

json_t *placeholder_of(const Caller *caller, const json_t *credential) {
        auto_json json_t *columns = json_pick(credential, "placeholder", "sealed_placeholder");

        if (field_open(SECRET_SHOWN, organization_of(caller), columns, "placeholder", &(Fault) {}) < 0)
                return NULL;
        if (!field(columns, "placeholder"))
                return json_sprintf(PLACEHOLDER_PREFIX "%s}", field_text(credential, "name"));
        return json_sprintf(PLACEHOLDER_PREFIX RANDOM_PLACEHOLDER_MARK "%s}",
                            field_text(columns, "placeholder"));
}

#define NAMED_CREDENTIALS                                                                                    \
        " FROM credentials WHERE organization_id = $1 AND deleted_at IS NULL AND name IS NOT NULL "
#define CLEAR_PLACEHOLDER                                                                                    \
        "'" PLACEHOLDER_PREFIX "' || coalesce('" RANDOM_PLACEHOLDER_MARK "' || placeholder, name) || '}'"

/* The placeholders that the database can read are searched for in the document, which is $2. */
#define SELECT_CLEAR                                                                                         \
        "SELECT " CLEAR_PLACEHOLDER " AS stand_in, id" NAMED_CREDENTIALS "AND sealed_placeholder IS NULL "   \
        " AND strpos(lower($2::jsonb::text), lower(" CLEAR_PLACEHOLDER ")) > 0"

/* For the sealed ones it is the other way round: each text of their form is looked up by its hash. */
#define SELECT_SEALED                                                                                        \
        "SELECT '" PLACEHOLDER_PREFIX RANDOM_PLACEHOLDER_MARK "' || found[1] || '}', id "                    \
        "FROM regexp_matches(lower($2::jsonb::text), "                                                       \
        "  '[$][{]e2b[.]secrets[.]v2[.]([0-9a-f]{64})[}]', 'g') AS found, "                                  \
        " (SELECT id, placeholder" NAMED_CREDENTIALS "AND sealed_placeholder IS NOT NULL) AS sealed "        \
        "WHERE placeholder = placeholder_hash(found[1])"

int placeholders_resolve(Caller *caller, const json_t *document, json_t **ret) {
        auto_json json_t *row = NULL;
        int r = 0;

        if (document)
                r = db_row(caller->service->db, &row,
                           SQL("SELECT jsonb_object_agg(stand_in, id) AS ids "
                               "FROM (" SELECT_CLEAR " UNION ALL " SELECT_SEALED ") AS named",
                               organization_of(caller), document));
        if (r < 0)
                return r;

        *ret = field(row, "ids") ? json_incref(field(row, "ids")) : json_object();
        return *ret ? 0 : -ENOMEM;
}
