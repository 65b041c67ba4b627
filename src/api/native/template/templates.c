/* templates.c: the routes on templates and their releases. Under /v1 they change the caller's own, and under
 * the admin prefix those that everyone has. */
#include "lib/service/template/templates.h"

#include "api/native/handlers.h"
#include "api/native/page.h"
#include "lib/base/text.h"
#include "lib/model/idle_policy.h"
#include "lib/model/store.h"
#include "lib/service/network/egress.h"
#include "lib/service/network/network_policy.h"
#include "lib/service/network/references.h"

/* $1 is the scope. Of equal names, the one that a create would get. */
#define SELECT_TEMPLATES                                                                                                                       \
        "SELECT DISTINCT ON (name) *, (SELECT coalesce(jsonb_agg(jsonb_build_object('name', name, 'digest', digest, 'tags', tags, "            \
        "  'built_at', built_at, 'vcpu', manifest->'vcpu', 'memory_mib', manifest->'memory_mib', 'disk_mib', manifest->'disk_mib', 'bases', (" \
        "   SELECT coalesce(jsonb_agg(jsonb_build_object('vcpu', vcpu, 'memory_mib', memory_mib, 'snapshot_hash', id) ORDER BY id), '[]') "    \
        "   FROM snapshots WHERE ready AND ((sandbox_id IS NULL AND template_digest = digest) "                                                \
        "    OR (manifest->'has_memory' = 'true' AND id::text = manifest->>'image')))) ORDER BY built_at DESC), '[]') "                        \
        "  FROM releases WHERE releases.name = known.name AND releases.rank = known.rank AND tags <> '[]' "                                    \
        "   AND releases.organization_id IS NOT DISTINCT FROM known.organization_id) AS releases "                                             \
        "FROM (SELECT name, aliases, description, jsonb '{}' AS defaults, created_at, updated_at, 2 AS rank, NULL::uuid AS organization_id "   \
        "  FROM templates UNION ALL "                                                                                                          \
        " SELECT name, '[]', description, defaults, created_at, updated_at, (organization_id IS NULL)::integer, organization_id "              \
        "  FROM custom_templates WHERE organization_id IS NULL OR organization_id = $1) AS known "

static json_t *render_variant(const json_t *release, const char *tag) {
        int64_t disk_mib = field_int(release, "disk_mib");

        /* clang-format off */
return json_pack("{ss++ ss+ ss ss so sI sb sn sO s{sI sI sI}}",
        "reference", field_text(release, "name"), ":", tag,
        "content_hash", "sha256:", field_text(release, "digest"),
        "runtime", "firecracker",
        "arch", "x86_64",
        "built_at", json_sprintf("%.*sZ", (int) strcspn(field_text(release, "built_at"), "+"), field_text(release, "built_at")),
        "artifact_size_bytes", (json_int_t) disk_mib * (json_int_t) MIB,
        "has_base_snapshot", json_array_size(field(release, "bases")) > 0,
        "base_snapshot_size_bytes",
        "snapshots", field(release, "bases"),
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
                          json_pack("{so sb sO* sO*}", "variants", variants, "shared",
                                    !field(row, "organization_id"), "default_auto_lifecycle",
                                    field(defaults, "auto_lifecycle"), "network_policy",
                                    field(defaults, "network_policy")));
}

int handle_list_templates(Call *call) {
        Page page;

        int r = page_begin(call, BY_NAME, &page);
        return r < 0 ? r
                     : page_reply(call, &page,
                                  SQL(SELECT_TEMPLATES
                                      "WHERE name > coalesce($2, '') ORDER BY name, rank LIMIT $3",
                                      template_scope(&call->caller), page.after, page.limit + 1),
                                  render_template);
}

static int reply_with_template(Call *call, const char *name) {
        auto_json json_t *row = NULL;

        int r = db_row(call->caller.service->db, &row,
                       SQL(SELECT_TEMPLATES "WHERE name = $2 OR aliases ? $2 ORDER BY name, rank",
                           template_scope(&call->caller), name));
        if (r == 0)
                return fail_field(&call->caller.fault, FAULT_NOT_FOUND, "template",
                                  "there is no template \"%s\"; GET /v1/templates lists them", name);
        return r < 0 ? r : call_reply(call, render_template(row));
}

int handle_get_template(Call *call) {
        return reply_with_template(call, call->name);
}

static int store_settings(void *userdata) {
        Call *call = userdata;
        Caller *caller = &call->caller;
        json_t *lifecycle = field(call->body, "default_auto_lifecycle"),
               *policy = field(call->body, "network_policy");
        bool creates = field(call->body, "name");
        auto_json json_t *row = NULL, *defaults = json_pack("{sO* sO*}", "auto_lifecycle", lifecycle,
                                                            "network_policy", policy);

        int r = lifecycle ? idle_policy_check(lifecycle, &caller->fault) : 0;
        if (r >= 0 && policy)
                r = network_policy_normalize(policy, &caller->fault);
        if (r >= 0 && caller->manages_shared &&
            json_array_size(field(policy, "network_credential_rules")) > 0)
                return fail_field(&caller->fault, FAULT_INVALID, "network_policy",
                                  "a template for every organization can name no credential");
        if (r >= 0)
                r = network_policy_hold_references(caller, policy, "network_policy");
        if (r >= 0)
                r = creates ? template_ensure(caller, field_text(call->body, "name"), &row)
                            : template_load(caller, call->name, &row);
        if (r == 0 && creates)
                return fail_field(&caller->fault, FAULT_CONFLICT, "name",
                                  "there is a template \"%s\" already", field_text(row, "name"));
        if (r < 0)
                return r;

        text_set(call->name, "%s", field_text(row, "name"));
        return db_exec(
                caller->service->db,
                SQL("UPDATE custom_templates SET description = coalesce($2, description), defaults = defaults || $3, updated_at = now() WHERE id = $1",
                    field_text(row, "id"), field_text(call->body, "description"), defaults));
}

int handle_store_template(Call *call) {
        int r = db_transact(call->caller.service->db, store_settings, call);

        return r < 0 ? r : reply_with_template(call, call->name);
}

int handle_delete_template(Call *call) {
        int r = template_delete(&call->caller, call->name);

        return r < 0 ? r : call_reply_ok(call);
}

#define SELECT_RELEASES                                                                                      \
        "SELECT build_id AS id, name, digest, tags, built_at FROM releases WHERE build_id IS NOT NULL AND organization_id IS NOT DISTINCT FROM $1 "

static json_t *render_release(const json_t *row) {
        return json_merge(json_pick(row, "id", "tags", "built_at"),
                          json_pack("{sO ss+}", "template_name", field(row, "name"), "content_hash",
                                    "sha256:", field_text(row, "digest")));
}

int handle_list_releases(Call *call) {
        Page page;

        int r = page_begin(call, BY_ID, &page);
        return r < 0 ? r
                     : page_reply(
                               call, &page,
                               SQL(SELECT_RELEASES
                                   "AND ($2::uuid IS NULL OR build_id < $2) ORDER BY build_id DESC LIMIT $3",
                                   template_scope(&call->caller), page.after, page.limit + 1),
                               render_release);
}

int handle_tag_release(Call *call) {
        auto_json json_t *tags = json_pack("[O]", field(call->body, "tag")), *row = NULL;

        int r = tags_assign(&call->caller, call->id.text, tags);
        if (r >= 0)
                r = db_row(call->caller.service->db, &row,
                           SQL(SELECT_RELEASES "AND build_id = $2", template_scope(&call->caller),
                               call->id.text));
        return r < 0 ? r : call_reply(call, render_release(row));
}
