/* templates.c: the routes for templates and their releases. Under /v1 they change the caller's own templates,
 * and under the admin prefix the shared ones. */
#include "lib/service/template/templates.h"

#include "api/native/page.h"
#include "api/native/template/handlers.h"
#include "lib/model/shape.h"
#include "lib/service/network/network_policy.h"
#include "lib/service/node/warm_pools.h"
#include "lib/service/template/catalog.h"
#include "lib/service/template/releases.h"

static json_t *render_bases(const json_t *release) {
        json_t *bases = json_array();

        for_each_item(base, field(release, "bases"))
                json_array_append_new(bases,
                                      json_merge(json_pick(base, "vcpu", "memory_mib"),
                                                 json_pack("{sO}", "snapshot_hash", field(base, "id"))));
        return bases;
}

static json_t *render_variant(const json_t *release, const char *tag) {
        const char *built_at = field_text(release, "built_at");
        int64_t disk_mib = field_int(release, "disk_mib");

        /* clang-format off */
        return json_pack("{ss++ ss+ ss ss so sI sb sn so s{sI sI sI}}",
                "reference", field_text(release, "name"), ":", tag,
                "content_hash", "sha256:", field_text(release, "digest"),
                "runtime", "firecracker",
                "arch", "x86_64",
                "built_at", json_sprintf("%.*sZ", (int) strcspn(built_at, "+"), built_at),
                "artifact_size_bytes", (json_int_t) disk_mib * (json_int_t) MIB,
                "has_base_snapshot", json_array_size(field(release, "bases")) > 0,
                "base_snapshot_size_bytes",
                "snapshots", render_bases(release),
                "resources",
                        "vcpu", (json_int_t) field_int_or(release, "vcpu", DEFAULT_VCPU),
                        "memory_mib", (json_int_t) field_int_or(release, "memory_mib", DEFAULT_MEMORY_MIB),
                        "disk_mib", (json_int_t) MAX(disk_mib, DEFAULT_DISK_MIB));
        /* clang-format on */
}

static json_t *render_template(const json_t *row) {
        const json_t *defaults = field(row, "defaults");
        json_t *variants = json_array();

        for_each_item(release, field(row, "releases"))
                for_each_text(tag, field(release, "tags"))
                        json_array_append_new(variants, render_variant(release, tag));
        return json_merge(json_pick(row, "name", "aliases", "description", "created_at", "updated_at"),
                          json_pack("{so sb sO* so*}", "variants", variants, "shared",
                                    !field(row, "organization_id"), "default_auto_lifecycle",
                                    field(defaults, "auto_lifecycle"), "network_policy",
                                    network_rules_render(field(defaults, "network_policy"))));
}

int handle_list_templates(Call *call) {
        return page_serve(call, BY_NAME, catalog_list, render_template);
}

int handle_get_template(Call *call) {
        auto_json json_t *entry = NULL;

        int r = catalog_find(&call->caller, call->name, &entry);
        return r < 0 ? r : call_reply(call, render_template(entry));
}

static TemplateSettings parse_settings(const json_t *body) {
        return (TemplateSettings) {
                .description = field_text(body, "description"),
                .idle_policy = field(body, "default_auto_lifecycle"),
                .network_policy = field(body, "network_policy"),
        };
}

int handle_create_template(Call *call) {
        TemplateSettings settings = parse_settings(call->body);
        auto_json json_t *entry = NULL;

        int r = template_create(&call->caller, field_text(call->body, "name"), &settings, &entry);
        return r < 0 ? r : call_reply(call, render_template(entry));
}

int handle_update_template(Call *call) {
        TemplateSettings settings = parse_settings(call->body);
        auto_json json_t *entry = NULL;

        int r = template_update(&call->caller, call->name, &settings, &entry);
        return r < 0 ? r : call_reply(call, render_template(entry));
}

static int drop_base_pool(Call *call, const char *pool) {
        int r = warm_pool_delete(&call->caller, pool);

        if (r == FAULTED && call->caller.fault.kind == FAULT_NOT_FOUND) {
                auto_json json_t *entry = NULL;

                call->caller.fault = (Fault) {};
                r = catalog_find(&call->caller, call->name, &entry);
        }
        return r < 0 ? r
                     : call_reply(call, json_pack("{sb sn sn}", "ensure_base_snapshot", false,
                                                  "snapshot_vcpu", "snapshot_memory_mib"));
}

/* A pool makes its base snapshot on every node, keeps it, and makes another for each new build or release. */
int handle_set_base_snapshot_policy(Call *call) {
        auto_json json_t *row = NULL,
                         *resources = json_pack("{sO* sO*}", "vcpu", field(call->body, "snapshot_vcpu"),
                                                "memory_mib", field(call->body, "snapshot_memory_mib"));
        const WarmPool pool = { .name = FORMAT("%s.base", call->name),
                                .template = call->name,
                                .resources = resources,
                                .size = 1 };

        if (!field_bool(call->body, "ensure_base_snapshot"))
                return drop_base_pool(call, pool.name);

        int r = resources ? warm_pool_put(&call->caller, &pool, &row) : -ENOMEM;
        if (r < 0)
                return r;

        Shape shape = shape_wanted(resources, field(row, "manifest"));
        return call_reply(call, json_pack("{sb sI sI}", "ensure_base_snapshot", true, "snapshot_vcpu",
                                          (json_int_t) shape.vcpu, "snapshot_memory_mib",
                                          (json_int_t) shape.memory_mib));
}

int handle_delete_template(Call *call) {
        int r = template_delete(&call->caller, call->name);

        return r < 0 ? r : call_reply_ok(call);
}

static json_t *render_release(const json_t *row) {
        return json_merge(json_pick(row, "id", "tags", "built_at"),
                          json_pack("{sO ss+}", "template_name", field(row, "name"), "content_hash",
                                    "sha256:", field_text(row, "digest")));
}

int handle_list_releases(Call *call) {
        return page_serve(call, BY_ID, releases_list, render_release);
}

int handle_tag_release(Call *call) {
        auto_json json_t *release = NULL;

        int r = release_tag(&call->caller, &call->id, field_text(call->body, "tag"), &release);
        return r < 0 ? r : call_reply(call, render_release(release));
}
