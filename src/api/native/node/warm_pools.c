/* warm_pools.c: the routes for warm pools. */
#include "lib/service/node/warm_pools.h"

#include <inttypes.h>

#include "api/native/node/handlers.h"
#include "api/native/page.h"
#include "lib/model/shape.h"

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
        return page_serve(call, BY_NAME, warm_pools_list, render_pool);
}

static int put_pool(Call *call, const WarmPool *pool) {
        auto_json json_t *row = NULL;

        int r = warm_pool_put(&call->caller, pool, &row);
        return r < 0 ? r : call_reply(call, render_pool(row));
}

int handle_put_warm_pool(Call *call) {
        const char *organization = field_text(call->body, "organization_id");
        WarmPool pool = {
                .name = call->name,
                .template = field_text_or(call->body, "template", call->name),
                .resources = field(call->body, "resources"),
                .size = field_int(call->body, "size"),
        };

        int r = warm_pool_check(&pool, &call->caller.fault);
        if (r >= 0 && organization)
                r = id_parse("org_", organization, "organization_id", &pool.organization,
                             &call->caller.fault);
        return r < 0 ? r : put_pool(call, &pool);
}

/* In SPACE's form of the request a pool has no name, so it gets one from its template and its shape. */
int handle_put_space_warm_pool(Call *call) {
        const char *template = field_text(call->body, "template_name"),
                   *hash = field_text(call->body, "content_hash"), *digest = startswith(hash, "sha256:");
        auto_json json_t *resources = json_pick(call->body, "vcpu", "memory_mib");
        WarmPool pool = {
                .name = FORMAT("%s-%" PRId64 "-%" PRId64, template, field_int(resources, "vcpu"),
                               field_int(resources, "memory_mib")),
                .template = hash ? FORMAT("%s@sha256:%s", template, digest ? digest : hash) : template,
                .resources = resources,
                .size = field_int(call->body, "target_ready_slots"),
        };

        return resources ? put_pool(call, &pool) : -ENOMEM;
}

int handle_delete_warm_pool(Call *call) {
        int r = warm_pool_delete(&call->caller, call->name);

        return r < 0 ? r : call_reply_ok(call);
}
