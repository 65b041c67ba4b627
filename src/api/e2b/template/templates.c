/* templates.c: the routes that describe, tag and delete templates. */
#include "lib/service/template/templates.h"

#include "api/e2b/handlers.h"
#include "lib/base/text.h"
#include "lib/model/store.h"

/* Each template with its newest build, or its newest that is ready. */
#define SELECT_TEMPLATES                                                                                                                    \
        "SELECT custom.*, to_jsonb(build) AS build, (SELECT count(*) FROM builds WHERE template_id = custom.id) AS builds, "                \
        " (SELECT count(*) FROM sandboxes WHERE organization_id = $1 AND split_part(template, ':', 1) = custom.name) AS spawns, "           \
        " (SELECT max(created_at) FROM sandboxes WHERE organization_id = $1 AND split_part(template, ':', 1) = custom.name) AS spawned_at " \
        "FROM custom_templates AS custom, LATERAL (SELECT id, state, coalesce(manifest, resources) - 'env' AS sizes FROM builds "           \
        " WHERE template_id = custom.id ORDER BY state = 'ready' DESC, id DESC LIMIT 1) AS build WHERE coalesce(organization_id, $1) = $1 "

E2bName e2b_split_name(const char *text) {
        const char *slash = strchr(text, '/'), *own = slash ? slash + 1 : text, *colon = strchr(own, ':');
        E2bName name = { .has_tag = colon };

        text_make_printable(text_set(name.name, "%.*s", (int) strcspn(own, ":"), own));
        text_make_printable(text_set(name.tag, "%s", colon ? colon + 1 : ""));
        return name;
}

json_t *e2b_render_sizes(const json_t *sizes) {
        return json_pack("{sI sI sI ss}", "cpuCount", (json_int_t) field_int_or(sizes, "vcpu", DEFAULT_VCPU),
                         "memoryMB", (json_int_t) field_int_or(sizes, "memory_mib", DEFAULT_MEMORY_MIB),
                         "diskSizeMB", (json_int_t) field_int_or(sizes, "disk_mib", DEFAULT_DISK_MIB),
                         "envdVersion", ENVD_VERSION);
}

static json_t *render_template(const Call *, const json_t *row) {
        const json_t *build = field(row, "build");

        /* clang-format off */
return json_merge(e2b_render_sizes(field(build, "sizes")), json_pack("{so s[O] s[O] sb sO sO sn sO? sI sI sO sO sb}",
        "templateID", field(row, "id") ? e2b_id(field_text(row, "id")) : json_incref(field(row, "name")),
        "names", field(row, "name"),
        "aliases", field(row, "name"),
        "public", !field(row, "organization_id"),
        "createdAt", field(row, "created_at"),
        "updatedAt", field(row, "updated_at"),
        "createdBy",
        "lastSpawnedAt", field(row, "spawned_at"),
        "spawnCount", (json_int_t) field_int(row, "spawns"),
        "buildCount", (json_int_t) field_int_or(row, "builds", 1),
        "buildID", field(build, "id"),
        "buildStatus", field(build, "state"),
        "isDefault", !field(row, "id")));
        /* clang-format on */
}

int e2b_list_templates(Call *call) {
        E2bPage page;

        int r = e2b_page_begin(call, &page);
        return r < 0 ? r
                     : e2b_page_reply(
                               call, &page,
                               SQL(SELECT_TEMPLATES
                                   "AND source_sandbox_id IS NULL AND ($2::uuid IS NULL OR custom.id < $2) ORDER BY custom.id DESC LIMIT $3",
                                   organization_of(&call->caller), page.after, page.limit + 1),
                               render_template);
}

int e2b_get_template(Call *call) {
        E2bName name = e2b_split_name(call->name);
        Db *db = call->caller.service->db;
        auto_json json_t *row = NULL;

        int r = db_row(
                db, &row,
                SQL(SELECT_TEMPLATES
                    "AND (name = $2 OR replace(custom.id::text, '-', '') = $2) ORDER BY organization_id NULLS LAST",
                    organization_of(&call->caller), name.name));
        if (r == 0)
                r = db_row(
                        db, &row,
                        SQL("SELECT name, created_at, updated_at, jsonb_build_object('id', left(digest, 32)::uuid, 'state', 'ready', 'sizes', manifest) AS build "
                            "FROM templates WHERE name = $1 OR aliases ? $1",
                            name.name));
        if (r == 0)
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no template \"%s\"", name.name);
        return r < 0 ? r : e2b_reply(call, render_template(call, row));
}

int e2b_find_alias(Call *call) {
        E2bName name = e2b_split_name(call->name);
        auto_json json_t *row = NULL;

        int r = db_row(
                call->caller.service->db, &row,
                SQL("SELECT coalesce(replace(template_id::text, '-', ''), name) AS id, organization_id FROM releases "
                    "WHERE coalesce(organization_id, $1) = $1 AND (name = $2 OR aliases ? $2) AND (NOT $3 OR tags ? $4) ORDER BY rank LIMIT 1",
                    organization_of(&call->caller), name.name, name.has_tag, name.tag));
        if (r == 0)
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no template \"%s\"", name.name);
        return r < 0 ? r
                     : e2b_reply(call, json_pack("{sO sb}", "templateID", field(row, "id"), "public",
                                                 !field(row, "organization_id")));
}

int e2b_delete_template(Call *call) {
        E2bName name = e2b_split_name(call->name);

        int r = template_delete(&call->caller, name.name);
        return r < 0 ? r : e2b_reply_empty(call);
}

/* A tag may come with its template's name before it. */
static json_t *bare_tags(const json_t *given) {
        json_t *tags = json_array();

        for_each_text(tag, given)
                json_array_append_new(
                        tags, json_string(strchr(tag, ':') && tag[0] != ':' ? strchr(tag, ':') + 1 : tag));
        return tags;
}

int e2b_assign_tags(Call *call) {
        const char *target = field_text(call->body, "target"), *slash = strchr(target, '/');
        auto_json json_t *release = NULL, *tags = bare_tags(field(call->body, "tags"));

        int r = template_resolve(&call->caller, slash ? slash + 1 : target, &release);
        if (r >= 0)
                r = tags_assign(&call->caller, field_text(release, "build_id"), tags);
        return r < 0 ? r
                     : e2b_reply(call,
                                 json_pack("{sO sO}", "tags", tags, "buildID", field(release, "build_id")));
}

int e2b_remove_tags(Call *call) {
        E2bName name = e2b_split_name(field_text(call->body, "name"));
        auto_json json_t *tags = bare_tags(field(call->body, "tags"));

        int r = tags_remove(&call->caller, name.name, tags);
        return r < 0 ? r : e2b_reply_empty(call);
}

int e2b_list_tags(Call *call) {
        E2bName name = e2b_split_name(call->name);
        auto_json json_t *template = NULL, *tags = NULL;

        int r = template_load(&call->caller, name.name, &template);
        if (r >= 0)
                r = db_rows(
                        call->caller.service->db, &tags,
                        SQL("SELECT tag, build_id AS \"buildID\", created_at AS \"createdAt\" FROM template_tags WHERE template_id = $1 ORDER BY created_at DESC",
                            field_text(template, "id")));
        return r < 0 ? r : e2b_reply(call, TAKE_PTR(tags));
}
