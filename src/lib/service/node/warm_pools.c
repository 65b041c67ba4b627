/* warm_pools.c: stores, lists and deletes the settings of warm pools. */
#include "lib/service/node/warm_pools.h"

#include "lib/service/template/releases.h"

#define SELECT_POOLS                                                                                         \
        "SELECT *, (SELECT count(*) FROM spares WHERE pool = name AND template_digest = digest "             \
        " AND stage IN ('restored', 'active')) AS ready FROM warm_pool_releases "

int warm_pool_check(const WarmPool *pool, Fault *fault) {
        if (!text_is_made_of(pool->name, LETTERS DIGITS "._-", 1, 128))
                return fail_field(fault, FAULT_INVALID, "name",
                                  "a pool's name is 1 to 128 letters, digits, dots, - and _");
        if (field(pool->resources, "max_processes"))
                return fail_field(fault, FAULT_INVALID, "resources.max_processes",
                                  "a pool serves every max_processes; leave it out");
        return 0;
}

/* The template is one that the named organization could create from. If none is named, a shared template
 * comes before the caller's, so that no user of the admin's organization can take over a pool by its name. */
static int resolve_template(Caller *caller, const WarmPool *pool, json_t **release) {
        Caller owner = { caller->service, .principal.organization = pool->organization };

        if (!pool->organization.text[0]) {
                int r = template_resolve(&(Caller) { caller->service, .manages_shared = true },
                                         pool->template, release);
                if (r != FAULTED)
                        return r;
                owner.principal.organization = caller->principal.organization;
        }

        int r = template_resolve(&owner, pool->template, release);
        caller->fault = owner.fault;
        return r;
}

int warm_pool_put(Caller *caller, const WarmPool *pool, json_t **row) {
        Db *db = caller->service->db;
        auto_json json_t *release = NULL;

        int r = warm_pool_check(pool, &caller->fault);
        if (r >= 0)
                r = resolve_template(caller, pool, &release);
        if (r >= 0)
                r = db_exec(db,
                            SQL("INSERT INTO warm_pools (name, organization_id, template, resources, size) "
                                "VALUES ($1, $2, $3, coalesce($4, jsonb '{}'), $5) "
                                "ON CONFLICT (name) DO UPDATE SET organization_id = $2, template = $3, "
                                " resources = excluded.resources, size = $5, problem = NULL",
                                pool->name, field_text(release, "organization_id"), pool->template,
                                pool->resources, pool->size));
        return r < 0 ? r : db_row(db, row, SQL(SELECT_POOLS "WHERE name = $1", pool->name));
}

int warm_pools_list(Caller *caller, const PageRequest *request, PageRows *ret) {
        return page_fetch(caller, request,
                          SQL(SELECT_POOLS "WHERE name > coalesce($1, '') ORDER BY name LIMIT $2",
                              request->after, request->limit + 1),
                          ret);
}

int warm_pool_delete(Caller *caller, const char *name) {
        int r = db_exec(caller->service->db, SQL("DELETE FROM warm_pools WHERE name = $1", name));

        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such pool") : MIN(r, 0);
}
