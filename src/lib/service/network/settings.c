/* settings.c: reads and replaces egress settings, and keeps the login of the node's proxy secret. */
#include "lib/service/network/settings.h"

#include "lib/egress/http.h"
#include "lib/egress/sealed.h"
#include "lib/service/network/egress.h"
#include "lib/service/network/network_policy.h"
#include "lib/service/network/references.h"

static const char *id_or_null(const Uuid *id) {
        return id ? id->text : NULL;
}

static int load_stored(Caller *caller, const Uuid *organization, json_t **ret) {
        auto_json json_t *row = NULL;

        int r = db_row(caller->service->db, &row,
                       SQL("SELECT coalesce((SELECT settings FROM egress_settings "
                           " WHERE organization_id IS NOT DISTINCT FROM $1), '{}') AS settings "
                           "WHERE $1 IS NULL OR EXISTS (SELECT FROM organizations WHERE id = $1)",
                           id_or_null(organization)));
        if (r <= 0)
                return r < 0 ? r : fail(&caller->fault, FAULT_NOT_FOUND, "there is no such organization");

        *ret = json_incref(field(row, "settings"));
        return 0;
}

/* Hides the proxy's login, and gives the rules the form in which they were written. */
static int prepare_to_show(json_t *settings) {
        json_t *proxy = field(settings, "proxy");

        network_rules_unwrap(settings);
        if (!proxy)
                return 0;

        json_object_del(proxy, "sealed_url");
        return json_object_set_new(proxy, "url", proxy_url_hide_login(field_text(proxy, "url"))) < 0 ? -ENOMEM
                                                                                                     : 0;
}

int egress_settings_load(Caller *caller, const Uuid *organization, json_t **ret) {
        int r = load_stored(caller, organization, ret);

        return r < 0 ? r : prepare_to_show(*ret);
}

/* Settings that were read, changed and sent back have the hidden login, which stands for the stored one. It
 * does so only for the same proxy, or whoever may change the settings could have the login sent elsewhere. */
static int keep_proxy_login(Caller *caller, const Uuid *organization, json_t *proxy) {
        auto_json json_t *settings = NULL;
        Proxy given, kept;

        if (!proxy_parse(field_text(proxy, "url"), &given) || !streq(given.login, HIDDEN_LOGIN))
                return 0;

        int r = load_stored(caller, organization, &settings);
        if (r < 0)
                return r;

        json_t *stored = field(settings, "proxy");
        if (!proxy_parse(field_text_or(stored, "url", ""), &kept) || !kept.login[0] ||
            !streq(kept.host, given.host) || kept.port != given.port)
                return fail_field(&caller->fault, FAULT_INVALID, "proxy.url",
                                  "proxy.url has " HIDDEN_LOGIN " for its login, "
                                  "but none is stored for that host and port; give user:password");

        json_t *login =
                json_pack("{sO sO*}", "url", field(stored, "url"), "sealed_url", field(stored, "sealed_url"));
        return json_object_update_new(proxy, login) < 0 ? -ENOMEM : 0;
}

static int seal_proxy_login(Caller *caller, const Uuid *organization, json_t *proxy) {
        Sealer sealer;

        int r = keep_proxy_login(caller, organization, proxy);
        if (r >= 0)
                r = sealer_load(caller->service->db, &sealer, &caller->fault);
        return r < 0 ? r : proxy_url_seal(&sealer, proxy);
}

typedef struct Replacement {
        Caller *caller;
        const Uuid *organization;
        const json_t *settings;
} Replacement;

static int write_settings(void *userdata) {
        const Replacement *replacement = userdata;
        Caller *caller = replacement->caller;
        auto_json json_t *earlier = NULL;
        const char *api;
        json_t *policy;

        /* The earlier settings are loaded only to find out whether the organization exists. */
        int r = load_stored(caller, replacement->organization, &earlier);
        if (r >= 0)
                r = network_policy_hold_references(caller, field(replacement->settings, "ceiling"),
                                                   "ceiling");
        json_object_foreach(field(replacement->settings, "default_policies"), api, policy)
                if (r >= 0)
                        r = network_policy_hold_references(caller, policy,
                                                           FORMAT("default_policies.%s", api));
        if (r < 0)
                return r;

        return db_exec(caller->service->db,
                       SQL("INSERT INTO egress_settings VALUES ($1, $2) "
                           "ON CONFLICT (organization_id) DO UPDATE SET settings = $2",
                           id_or_null(replacement->organization), replacement->settings));
}

int egress_settings_replace(Caller *caller, const Uuid *organization, json_t *settings) {
        json_t *proxy = field(settings, "proxy");

        int r = egress_settings_normalize(settings, &caller->fault);
        if (r >= 0 && proxy)
                r = seal_proxy_login(caller, organization, proxy);
        if (r >= 0)
                r = db_transact(caller->service->db, write_settings,
                                &(Replacement) { caller, organization, settings });
        if (r >= 0)
                r = egress_enforce(caller, id_or_null(organization));
        return r < 0 ? r : prepare_to_show(settings);
}

int egress_settings_add_uplink(Caller *caller, json_t *parameters) {
        auto_json json_t *uplink = NULL;

        int r = db_row(caller->service->db, &uplink,
                       SQL("SELECT settings->'proxy'->>'url' AS proxy, "
                           " settings->'proxy'->>'sealed_url' AS sealed_proxy, "
                           " settings->>'trusted_cas' AS trusted_cas "
                           "FROM egress_settings WHERE organization_id IS NULL"));
        if (r <= 0)
                return r;
        return json_object_update(parameters, uplink) < 0 ? -ENOMEM : 0;
}
