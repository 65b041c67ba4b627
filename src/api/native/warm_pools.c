/* warm_pools.c: the routes by which an operator says which VMs to keep ready. space-worker keeps them. */
#include "api/native/handlers.h"
#include "api/native/page.h"
#include "lib/service/templates.h"

#define SELECT_POOLS                                                                                         \
        "SELECT *, (SELECT count(*) FROM spares WHERE pool = name AND template_digest = digest AND stage IN ('restored', 'active')) AS ready FROM warm_pool_releases "

static json_t *render_pool(const json_t *row) {
        const char *problem =
                field(row, "digest") ? field_text(row, "problem") : "there is no such template any more";

        return json_merge(
                json_pick(row, "name", "template", "size", "ready"),
                json_pack("{so so ss?}", "organization_id",
                          id_to_json("org_", field_text(row, "organization_id")), "resources",
                          shape_to_json(shape_wanted(field(row, "resources"), field(row, "manifest"))),
                          "problem", problem));
}

int handle_list_warm_pools(Call *call) {
        Page page;

        int r = page_begin(call, BY_NAME, &page);
        return r < 0 ? r
                     : page_reply(call, &page,
                                  SQL(SELECT_POOLS "WHERE name > coalesce($1, '') ORDER BY name LIMIT $2",
                                      page.after, page.limit + 1),
                                  render_pool);
}

/* The template is one that the organization could create from: by default, the caller's. */
static int resolve_template(Call *call, json_t **release) {
        Caller owner = { call->caller.api, .organization = call->caller.organization };
        const char *given = field_text(call->body, "organization_id");

        int r = given ? id_parse("org_", given, "organization_id", &owner.organization, &owner.fault) : 0;
        if (r >= 0)
                r = template_resolve(&owner, field_text_or(call->body, "template", call->name), release);
        call->caller.fault = owner.fault;
        return r;
}

int handle_put_warm_pool(Call *call) {
        auto_json json_t *release = NULL, *row = NULL;
        Fault *fault = &call->caller.fault;
        Db *db = call->caller.api->db;

        if (!text_is_made_of(call->name, LETTERS DIGITS "._-", 1, 128))
                return fail_field(fault, FAULT_INVALID, "name",
                                  "a pool's name is 1 to 128 letters, digits, dots, - and _");
        if (field(field(call->body, "resources"), "max_processes"))
                return fail_field(fault, FAULT_INVALID, "resources.max_processes",
                                  "a pool serves every max_processes; leave it out");

        int r = resolve_template(call, &release);
        if (r >= 0)
                r = db_exec(
                        db,
                        SQL("INSERT INTO warm_pools (name, organization_id, template, resources, size) VALUES ($1, $2, $3, coalesce($4, jsonb '{}'), $5) "
                            "ON CONFLICT (name) DO UPDATE SET organization_id = $2, template = $3, resources = excluded.resources, size = $5, problem = NULL",
                            call->name, field_text(release, "organization_id"),
                            field_text_or(call->body, "template", call->name), field(call->body, "resources"),
                            field_int(call->body, "size")));
        if (r >= 0)
                r = db_row(db, &row, SQL(SELECT_POOLS "WHERE name = $1", call->name));
        return r < 0 ? r : call_reply(call, render_pool(row));
}

int handle_delete_warm_pool(Call *call) {
        int r = db_exec(call->caller.api->db, SQL("DELETE FROM warm_pools WHERE name = $1", call->name));

        if (r == 0)
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such pool");
        return r < 0 ? r : call_reply(call, json_pack("{sb}", "ok", true));
}
