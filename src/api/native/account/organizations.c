/* organizations.c: the routes for organizations and their limits. */
#include "lib/service/account/organizations.h"

#include "api/native/account/handlers.h"
#include "api/native/page.h"

int parse_organization(Call *call, Uuid *ret) {
        const char *named = field_text(call->body, "organization_id");

        *ret = call->caller.principal.organization;
        return named ? id_parse("org_", named, "organization_id", ret, &call->caller.fault) : 0;
}

static json_t *render_organization(const json_t *row) {
        return json_merge(json_pack("{so}", "id", id_to_json("org_", field_text(row, "id"))),
                          json_pick(row, "name", "limits", "created_at"));
}

int handle_create_organization(Call *call) {
        auto_json json_t *row = NULL;

        int r = organization_create(&call->caller, field_text(call->body, "name"), &row);
        return r < 0 ? r : call_reply(call, render_organization(row));
}

int handle_list_organizations(Call *call) {
        return page_serve(call, BY_ID, organizations_list, render_organization);
}

static json_t *render_limits(const json_t *row) {
        return json_pick(row, "limits", "used");
}

static int get_limits(Call *call, const Uuid *organization) {
        auto_json json_t *row = NULL;

        int r = organization_load_limits(&call->caller, organization, &row);
        return r < 0 ? r : call_reply(call, render_limits(row));
}

int handle_get_own_limits(Call *call) {
        return get_limits(call, &call->caller.principal.organization);
}

int handle_get_organization_limits(Call *call) {
        return get_limits(call, &call->id);
}

int handle_put_limits(Call *call) {
        auto_json json_t *row = NULL;

        int r = organization_replace_limits(&call->caller, &call->id, call->body, &row);
        return r < 0 ? r : call_reply(call, render_limits(row));
}
