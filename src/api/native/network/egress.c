/* egress.c: the routes for the operator's egress settings and profiles, and for the network log. */
#include "lib/service/network/egress.h"
#include "api/native/handlers.h"
#include "api/native/page.h"
#include "lib/base/text.h"
#include "lib/egress/http.h"
#include "lib/egress/sealed.h"
#include "lib/service/network/network_policy.h"

/* NULL on the node's own route. */
static const char *owner_of(const Call *call) {
        return call->id.text[0] ? call->id.text : NULL;
}

static int load_settings(Call *call, json_t **row) {
        int r = db_row(
                call->caller.service->db, row,
                SQL("SELECT coalesce((SELECT settings FROM egress_settings WHERE organization_id IS NOT DISTINCT FROM $1), '{}') "
                    " AS settings WHERE $1 IS NULL OR EXISTS (SELECT FROM organizations WHERE id = $1)",
                    owner_of(call)));
        return r == 0 ? fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such organization") : r;
}

static int reply_with_settings(Call *call, json_t *settings) {
        json_t *proxy = field(settings, "proxy");

        json_object_del(proxy, "sealed_url");
        if (proxy && json_object_set_new(proxy, "url", proxy_url_hide_login(field_text(proxy, "url"))) < 0)
                return -ENOMEM;
        return call_reply(call, json_incref(settings));
}

int handle_get_egress_settings(Call *call) {
        auto_json json_t *row = NULL;
        int r = load_settings(call, &row);
        return r < 0 ? r : reply_with_settings(call, field(row, "settings"));
}

/* Settings that were read, changed and sent back have the hidden login, which stands for the stored one. It
 * does so only for the same proxy, or whoever may change the settings could have the login sent elsewhere. */
static int keep_proxy_login(Call *call, json_t *proxy) {
        auto_json json_t *row = NULL;
        Proxy given, kept;

        if (!proxy_parse(field_text(proxy, "url"), &given) || !streq(given.login, HIDDEN_LOGIN))
                return 0;

        int r = load_settings(call, &row);
        if (r < 0)
                return r;

        json_t *stored = field(field(row, "settings"), "proxy");
        if (!proxy_parse(field_text_or(stored, "url", ""), &kept) || !kept.login[0] ||
            !streq(kept.host, given.host) || kept.port != given.port)
                return fail_field(
                        &call->caller.fault, FAULT_INVALID, "proxy.url",
                        "proxy.url has " HIDDEN_LOGIN
                        " for its login, but none is stored for that host and port; give user:password");
        return json_object_update_new(proxy, json_pack("{sO sO*}", "url", field(stored, "url"), "sealed_url",
                                                       field(stored, "sealed_url"))) < 0
                       ? -ENOMEM
                       : 0;
}

static int protect_proxy_login(Call *call, json_t *proxy) {
        Sealer sealer;

        int r = keep_proxy_login(call, proxy);
        if (r >= 0)
                r = sealer_load(call->caller.service->db, &sealer, &call->caller.fault);
        return r < 0 ? r : proxy_url_seal(&sealer, proxy);
}

static int store_settings(void *userdata) {
        Call *call = userdata;
        auto_json json_t *row = NULL;
        const char *api;
        json_t *policy;

        int r = load_settings(call, &row);
        if (r >= 0)
                r = network_policy_hold_references(&call->caller, field(call->body, "ceiling"), "ceiling");
        json_object_foreach(field(call->body, "default_policies"), api, policy)
                if (r >= 0)
                        r = network_policy_hold_references(&call->caller, policy, FORMAT("default_policies.%s", api));
        return r < 0 ? r
                     : db_exec(call->caller.service->db,
                               SQL("INSERT INTO egress_settings VALUES ($1, $2) "
                                   "ON CONFLICT (organization_id) DO UPDATE SET settings = $2",
                                   owner_of(call), call->body));
}

int handle_put_egress_settings(Call *call) {
        int r = egress_settings_normalize(call->body, &call->caller.fault);
        if (r >= 0 && field(call->body, "proxy"))
                r = protect_proxy_login(call, field(call->body, "proxy"));
        if (r >= 0)
                r = db_transact(call->caller.service->db, store_settings, call);
        if (r >= 0)
                r = egress_enforce(&call->caller, owner_of(call));
        return r < 0 ? r : reply_with_settings(call, call->body);
}

static json_t *render_profile(const json_t *row) {
        return json_merge(json_pick(row, "name"), json_incref(field(row, "profile")));
}

int handle_list_profiles(Call *call) {
        Page page;
        int r = page_begin(call, BY_NAME, &page);

        return r < 0 ? r
                     : page_reply(
                               call, &page,
                               SQL("SELECT * FROM egress_profiles WHERE $1::text IS NULL OR name > $1 ORDER BY name LIMIT $2",
                                   page.after, page.limit + 1),
                               render_profile);
}

int handle_put_profile(Call *call) {
        auto_json json_t *row = NULL;

        if (!text_is_made_of(call->name, "abcdefghijklmnopqrstuvwxyz" DIGITS "._-", 1, 64))
                return fail_field(
                        &call->caller.fault, FAULT_INVALID, "name",
                        "a profile's name is 1 to 64 lower-case letters, digits, dots, dashes and underscores");

        json_object_del(call->body, "name");
        int r = egress_profile_normalize(call->body, &call->caller.fault);
        if (r >= 0)
                r = db_row(
                        call->caller.service->db, &row,
                        SQL("INSERT INTO egress_profiles VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET profile = $2 RETURNING *",
                            call->name, call->body));
        if (r >= 0)
                r = egress_enforce(&call->caller, NULL);
        return r < 0 ? r : call_reply(call, render_profile(row));
}

static int delete_profile(void *userdata) {
        Call *call = userdata;
        auto_json json_t *user = NULL;

        int r = db_exec(call->caller.service->db,
                        SQL("DELETE FROM egress_profiles WHERE name = $1", call->name));
        if (r == 0)
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such profile");
        if (r > 0)
                r = db_row(
                        call->caller.service->db, &user,
                        SQL("SELECT 'the policy of sbx_' || sandbox_id AS name FROM wanted_policies WHERE policy->'profiles' ? $1 "
                            "UNION ALL SELECT 'the egress settings of ' || coalesce('org_' || organization_id, 'the node') "
                            "FROM egress_settings WHERE jsonb_path_query_array(settings, '$.**.profiles[*]') ? $1 LIMIT 1",
                            call->name));
        if (r > 0)
                return fail(&call->caller.fault, FAULT_PRECONDITION,
                            "this profile is in %s; change that first", field_text(user, "name"));
        return r;
}

int handle_delete_profile(Call *call) {
        int r = db_transact(call->caller.service->db, delete_profile, call);
        return r < 0 ? r : call_reply_ok(call);
}

static json_t *render_record(const json_t *row) {
        return json_merge(json_pack("{sO so}", "sequence", field(row, "sequence"), "sandbox_id",
                                    id_to_json("sbx_", field_text(row, "sandbox_id"))),
                          json_incref(field(row, "record")));
}

#define LOG_OF(owner, page) "SELECT * FROM network_log WHERE " owner " = $1" page

/* A deleted sandbox keeps its log for as long as its row lasts. */
int handle_list_network_log(Call *call) {
        const char *sandbox = call->sandbox.text, *organization = organization_of(&call->caller);
        static const char *const statements[2][2] = {
                { LOG_OF("organization_id", SEQUENCE_ASCENDS), LOG_OF("organization_id", SEQUENCE_DESCENDS) },
                { LOG_OF("sandbox_id", SEQUENCE_ASCENDS), LOG_OF("sandbox_id", SEQUENCE_DESCENDS) },
        };
        bool newest_first = false;
        Page page;

        int r = page_begin(call, BY_SEQUENCE, &page);
        if (r >= 0)
                r = call_query_switch(call, "newest_first", &newest_first);
        if (r >= 0 && sandbox[0]) {
                r = db_exec(call->caller.service->db,
                            SQL("SELECT FROM sandboxes WHERE id = $1 AND organization_id = $2", sandbox,
                                organization));
                if (r == 0)
                        return fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such sandbox");
        }

        return r < 0 ? r
                     : page_reply(call, &page,
                                  SQL(statements[sandbox[0] != 0][newest_first],
                                      sandbox[0] ? sandbox : organization, page.after, page.limit + 1),
                                  render_record);
}
