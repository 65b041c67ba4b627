/* warm_pools.c: the routes by which an operator says which VMs to keep ready. space-worker keeps them. */
#include <inttypes.h>

#include "api/native/handlers.h"
#include "api/native/page.h"
#include "lib/service/template/releases.h"
#include "lib/service/template/templates.h"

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

/* The template is one that the named organization could create from. If none is named, a shared template
 * comes before the caller's, so that no user of the admin's organization can take over a pool by its name. */
static int resolve_template(Call *call, const char *name, const json_t *pool, json_t **release) {
        Caller owner = { call->caller.service,
                         .principal.organization = call->caller.principal.organization };
        const char *given = field_text(pool, "organization_id"),
                   *template = field_text_or(pool, "template", name);

        if (!given) {
                Caller shared = { call->caller.service, .manages_shared = true };

                int r = template_resolve(&shared, template, release);
                if (r != FAULTED)
                        return r;
        }

        int r = given ? id_parse("org_", given, "organization_id", &owner.principal.organization,
                                 &owner.fault)
                      : 0;
        if (r >= 0)
                r = template_resolve(&owner, template, release);
        call->caller.fault = owner.fault;
        return r;
}

static int put_pool(Call *call, const char *name, const json_t *pool) {
        auto_json json_t *release = NULL, *row = NULL;
        Fault *fault = &call->caller.fault;
        Db *db = call->caller.service->db;

        if (!text_is_made_of(name, LETTERS DIGITS "._-", 1, 128))
                return fail_field(fault, FAULT_INVALID, "name",
                                  "a pool's name is 1 to 128 letters, digits, dots, - and _");
        if (field(field(pool, "resources"), "max_processes"))
                return fail_field(fault, FAULT_INVALID, "resources.max_processes",
                                  "a pool serves every max_processes; leave it out");

        int r = resolve_template(call, name, pool, &release);
        if (r >= 0)
                r = db_exec(
                        db,
                        SQL("INSERT INTO warm_pools (name, organization_id, template, resources, size) VALUES ($1, $2, $3, coalesce($4, jsonb '{}'), $5) "
                            "ON CONFLICT (name) DO UPDATE SET organization_id = $2, template = $3, resources = excluded.resources, size = $5, problem = NULL",
                            name, field_text(release, "organization_id"),
                            field_text_or(pool, "template", name), field(pool, "resources"),
                            field_int(pool, "size")));
        if (r >= 0)
                r = db_row(db, &row, SQL(SELECT_POOLS "WHERE name = $1", name));
        return r < 0 ? r : call_reply(call, render_pool(row));
}

int handle_put_warm_pool(Call *call) {
        return put_pool(call, call->name, call->body);
}

/* As SPACE asks for one: it has no name but its template and shape. */
int handle_put_space_warm_pool(Call *call) {
        const char *template = field_text(call->body, "template_name"),
                   *hash = field_text(call->body, "content_hash"), *digest = startswith(hash, "sha256:");
        auto_json json_t *pool = json_pack(
                "{ss so sO}", "template",
                hash ? FORMAT("%s@sha256:%s", template, digest ? digest : hash) : template, "resources",
                json_pick(call->body, "vcpu", "memory_mib"), "size", field(call->body, "target_ready_slots"));

        return put_pool(call,
                        FORMAT("%s-%" PRId64 "-%" PRId64, template, field_int(call->body, "vcpu"),
                               field_int(call->body, "memory_mib")),
                        pool);
}

int handle_delete_warm_pool(Call *call) {
        int r = db_exec(call->caller.service->db, SQL("DELETE FROM warm_pools WHERE name = $1", call->name));

        if (r == 0)
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such pool");
        return r < 0 ? r : call_reply_ok(call);
}
