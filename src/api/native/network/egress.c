/* egress.c: the routes for the operator's egress settings and profiles, and for the network log. */
#include "api/native/network/handlers.h"
#include "api/native/page.h"
#include "lib/service/network/network_log.h"
#include "lib/service/network/network_policy.h"
#include "lib/service/network/profiles.h"
#include "lib/service/network/settings.h"

static int get_settings(Call *call, const Uuid *organization) {
        auto_json json_t *settings = NULL;

        int r = egress_settings_load(&call->caller, organization, &settings);
        return r < 0 ? r : call_reply(call, TAKE_PTR(settings));
}

static int put_settings(Call *call, const Uuid *organization) {
        int r = egress_settings_replace(&call->caller, organization, call->body);

        return r < 0 ? r : call_reply(call, json_incref(call->body));
}

int handle_get_node_egress(Call *call) {
        return get_settings(call, NULL);
}

int handle_put_node_egress(Call *call) {
        return put_settings(call, NULL);
}

int handle_get_organization_egress(Call *call) {
        return get_settings(call, &call->id);
}

int handle_put_organization_egress(Call *call) {
        return put_settings(call, &call->id);
}

static json_t *render_profile(const json_t *row) {
        network_rules_unwrap(field(row, "profile"));
        return json_merge(json_pick(row, "name"), json_incref(field(row, "profile")));
}

int handle_list_profiles(Call *call) {
        return page_serve(call, BY_NAME, egress_profiles_list, render_profile);
}

int handle_put_profile(Call *call) {
        auto_json json_t *row = NULL;

        /* A profile that was read and is sent back has its name in the body too. The path's name counts. */
        json_object_del(call->body, "name");

        int r = egress_profile_put(&call->caller, call->name, call->body, &row);
        return r < 0 ? r : call_reply(call, render_profile(row));
}

static Name describe_use(const ProfileUse *use) {
        Name name = { "the egress settings of the node" };

        if (use->sandbox.text[0])
                text_set(name.text, "the policy of sbx_%s", use->sandbox.text);
        else if (use->organization.text[0])
                text_set(name.text, "the egress settings of org_%s", use->organization.text);
        else if (use->key.text[0])
                text_set(name.text, "the bounds of key_%s", use->key.text);
        return name;
}

int handle_delete_profile(Call *call) {
        ProfileUse use;

        int r = egress_profile_delete(&call->caller, call->name, &use);
        if (r == -EBUSY)
                return fail(&call->caller.fault, FAULT_PRECONDITION,
                            "this profile is in %s; change that first", describe_use(&use).text);
        return r < 0 ? r : call_reply_ok(call);
}

static json_t *render_record(const json_t *row) {
        return json_merge(json_pack("{sO so}", "sequence", field(row, "sequence"), "sandbox_id",
                                    id_to_json("sbx_", field_text(row, "sandbox_id"))),
                          json_incref(field(row, "record")));
}

static int list_network_log(Call *call, const Uuid *sandbox) {
        auto_page PageRows page = {};
        bool newest_first = false;
        PageRequest request;

        int r = page_begin(call, BY_SEQUENCE, &request);
        if (r >= 0)
                r = call_query_switch(call, "newest_first", &newest_first);
        if (r >= 0)
                r = network_log_list(&call->caller, sandbox, newest_first, &request, &page);
        return r < 0 ? r : page_reply_rows(call, &request, &page, render_record);
}

int handle_list_organization_network_log(Call *call) {
        return list_network_log(call, NULL);
}

int handle_list_sandbox_network_log(Call *call) {
        return list_network_log(call, &call->sandbox);
}
