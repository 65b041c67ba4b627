/* keys.c: the routes for API keys. */
#include "lib/service/account/keys.h"

#include "api/native/account/handlers.h"
#include "api/native/page.h"
#include "lib/service/access/stored_bounds.h"
#include "lib/service/account/bounded_keys.h"
#include "lib/service/network/network_policy.h"

static json_t *render_key(const json_t *row) {
        return json_merge(json_pack("{so so so so? ss*}", "id", id_to_json("key_", field_text(row, "id")),
                                    "organization_id", id_to_json("org_", field_text(row, "organization_id")),
                                    "parent_id", id_to_json("key_", field_text(row, "parent_id")), "bounds",
                                    network_rules_render(field(row, "bounds")), "key",
                                    field_text(row, "key")),
                          json_pick(row, "name", "role", "prefix", "scopes", "expires_at", "created_at"));
}

static int parse_expiry(const json_t *body, usec_t *ret, Fault *fault) {
        const char *at = field_text(body, "expires_at"), *in = field_text(body, "expires_in");
        usec_t now = wall_clock(), time = NEVER;

        if (at && in)
                return fail_field(fault, FAULT_INVALID, "expires_in",
                                  "give expires_at or expires_in, not both");
        if (in && duration_parse(in, &time) < 0)
                return fail_field(fault, FAULT_INVALID, "expires_in",
                                  "expires_in must be a duration such as 12h or 90d");
        if (at && (timestamp_parse(at, &time) < 0 || time <= now))
                return fail_field(fault, FAULT_INVALID, "expires_at",
                                  "expires_at must be a time to come, such as 2040-01-31T09:00:00Z");

        *ret = in ? now + time : time;
        return 0;
}

int handle_create_key(Call *call) {
        KeyRequest request = {
                .name = field_text(call->body, "name"),
                .role = field_text_or(call->body, "role", "user"),
                .scopes = field(call->body, "scopes"),
                .bounds = field(call->body, "bounds"),
        };
        auto_json json_t *row = NULL;

        int r = key_check_scopes(&request, &call->caller.fault);
        if (r >= 0)
                r = parse_expiry(call->body, &request.expires_at, &call->caller.fault);
        if (r >= 0)
                r = parse_organization(call, &request.organization);
        if (r >= 0)
                r = (request.bounds ? bounded_key_issue : key_issue)(&call->caller, &request, &row);
        return r < 0 ? r : call_reply(call, render_key(row));
}

int handle_list_keys(Call *call) {
        return page_serve(call, BY_ID, keys_list, render_key);
}

int handle_delete_key(Call *call) {
        int r = key_revoke(&call->caller, &call->id);

        return r < 0 ? r : call_reply_ok(call);
}

static int change_key(Call *call, KeyReach reach) {
        auto_json json_t *row = NULL, *sandboxes = json_array();

        int r = key_change_bounds(&call->caller, &call->id, reach, field(call->body, "bounds"), &row);
        if (r < 0)
                return r;

        for_each_text(id, field(row, "sandboxes_past_bounds"))
                json_array_append_new(sandboxes, id_to_json("sbx_", id));
        return call_reply(call,
                          json_merge(render_key(row), json_pack("{sO}", "sandboxes_past_bounds", sandboxes)));
}

int handle_update_key(Call *call) {
        return change_key(call, KEYS_ALL);
}

int handle_mint_key(Call *call) {
        KeyRequest request = {
                .name = field_text(call->body, "name"),
                .scopes = field(call->body, "scopes"),
                .bounds = field(call->body, "bounds"),
        };
        auto_json json_t *row = NULL;

        int r = parse_expiry(call->body, &request.expires_at, &call->caller.fault);
        if (r >= 0)
                r = key_mint(&call->caller, &request, &row);
        return r < 0 ? r : call_reply(call, render_key(row));
}

int handle_list_minted_keys(Call *call) {
        return page_serve(call, BY_ID, minted_keys_list, render_key);
}

int handle_update_minted_key(Call *call) {
        return change_key(call, KEYS_MINTED);
}

int handle_delete_minted_key(Call *call) {
        int r = minted_key_revoke(&call->caller, &call->id);

        return r < 0 ? r : call_reply_ok(call);
}

static json_t *render_bounds_in_force(const Bounds *bounds) {
        auto_json json_t *document = bounds_are_set(bounds) ? bounds_to_json(bounds) : NULL;

        return json_pack("{so? so}", "bounds", network_rules_render(document), "network_ceilings",
                         network_rules_render(bounds->ceilings));
}

static json_t *render_identity(const json_t *key) {
        return json_merge(json_pack("{so so so so}", "key_id", id_to_json("key_", field_text(key, "id")),
                                    "parent_id", id_to_json("key_", field_text(key, "parent_id")), "user_id",
                                    id_to_json("usr_", field_text(key, "user_id")), "organization_id",
                                    id_to_json("org_", field_text(key, "organization_id"))),
                          json_pick(key, "organization_name", "name", "role", "scopes", "expires_at"));
}

int handle_who_am_i(Call *call) {
        auto_json json_t *key = NULL;
        auto_bounds Bounds bounds = {};

        int r = key_load_own(&call->caller, &key);
        if (r >= 0)
                r = bounds_of_caller(&call->caller, &bounds);
        return r < 0 ? r
                     : call_reply(call, json_merge(render_identity(key), render_bounds_in_force(&bounds)));
}
