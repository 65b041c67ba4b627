/* organizations.c: the routes for organizations and their limits. */
#include "lib/service/account/organizations.h"

#include "api/native/account/handlers.h"
#include "api/native/page.h"
#include "lib/service/account/suspension.h"

int parse_organization(Call *call, Uuid *ret) {
        const char *named = field_text(call->body, "organization_id");

        *ret = call->caller.principal.organization;
        return named ? id_parse("org_", named, "organization_id", ret, &call->caller.fault) : 0;
}

static json_t *render_organization(const json_t *row) {
        const char *state = field(row, "deleting_since") ? "deleting"
                            : field(row, "suspended_at") ? "suspended"
                                                         : "active";

        return json_merge(
                json_pack("{so ss}", "id", id_to_json("org_", field_text(row, "id")), "state", state),
                json_pick(row, "name", "limits", "secret_arns", "suspended_at", "created_at"));
}

static OrganizationFields parse_fields(const json_t *body) {
        return (OrganizationFields) { field_text(body, "name"), field(body, "secret_arns") };
}

int handle_create_organization(Call *call) {
        OrganizationFields fields = parse_fields(call->body);
        auto_json json_t *row = NULL;

        int r = organization_create(&call->caller, &fields, &row);
        return r < 0 ? r : call_reply(call, render_organization(row));
}

int handle_list_organizations(Call *call) {
        return page_serve(call, BY_ID, organizations_list, render_organization);
}

int handle_get_organization(Call *call) {
        auto_json json_t *row = NULL;

        int r = organization_load(&call->caller, &call->id, &row);
        return r < 0 ? r : call_reply(call, render_organization(row));
}

int handle_update_organization(Call *call) {
        OrganizationFields fields = parse_fields(call->body);
        auto_json json_t *row = NULL;

        if (!fields.name && !fields.secret_arns)
                return fail_field(&call->caller.fault, FAULT_SHAPE, "name",
                                  "name or secret_arns is required");

        int r = organization_update(&call->caller, &call->id, &fields, &row);
        return r < 0 ? r : call_reply(call, render_organization(row));
}

int handle_suspend_organization(Call *call) {
        int r = organization_suspend(&call->caller, &call->id);

        return r < 0 ? r : handle_get_organization(call);
}

int handle_resume_organization(Call *call) {
        int r = organization_resume(&call->caller, &call->id);

        return r < 0 ? r : handle_get_organization(call);
}

/* An empty organization may be gone before it could be read again, so the reply does not describe it. */
int handle_delete_organization(Call *call) {
        bool erase = false;

        int r = call_query_switch(call, "erase", &erase);
        if (r >= 0)
                r = organization_begin_deletion(&call->caller, &call->id, erase);
        return r < 0 ? r : call_reply_ok(call);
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
