/* templates.c: the E2B routes that describe, tag and delete templates. */
#include "lib/service/template/templates.h"

#include "api/e2b/template/handlers.h"
#include "lib/model/shape.h"
#include "lib/service/template/catalog.h"
#include "lib/service/template/releases.h"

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

/* A stock template has no ID, and goes by its name. */
static json_t *render_template_id(const char *id, const json_t *row) {
        return id ? e2b_id(id) : json_incref(field(row, "name"));
}

static json_t *render_template(const Call *, const json_t *summary) {
        const json_t *build = field(summary, "build");

        /* clang-format off */
        json_t *template = json_pack("{so s[O] s[O] sb sO sO sn sO? sI sI sO sO sb}",
                "templateID", render_template_id(field_text(summary, "id"), summary),
                "names", field(summary, "name"),
                "aliases", field(summary, "name"),
                "public", !field(summary, "organization_id"),
                "createdAt", field(summary, "created_at"),
                "updatedAt", field(summary, "updated_at"),
                "createdBy",
                "lastSpawnedAt", field(summary, "spawned_at"),
                "spawnCount", (json_int_t) field_int(summary, "spawns"),
                "buildCount", (json_int_t) field_int_or(summary, "builds", 1),
                "buildID", field(build, "id"),
                "buildStatus", field(build, "state"),
                "isDefault", !field(summary, "id"));
        /* clang-format on */
        return json_merge(e2b_render_sizes(field(build, "sizes")), template);
}

int e2b_list_templates(Call *call) {
        auto_page PageRows page = {};
        PageRequest request;

        int r = e2b_page_begin(call, &request);
        if (r >= 0)
                r = catalog_list_summaries(&call->caller, &request, &page);
        return r < 0 ? r : e2b_page_reply_rows(call, &page, render_template);
}

int e2b_get_template(Call *call) {
        E2bName name = e2b_split_name(call->name);
        auto_json json_t *summary = NULL;

        int r = catalog_find_summary(&call->caller, name.name, &summary);
        return r < 0 ? r : e2b_reply(call, render_template(call, summary));
}

int e2b_find_alias(Call *call) {
        E2bName name = e2b_split_name(call->name);
        auto_json json_t *row = NULL;

        int r = release_find_template(&call->caller, name.name, name.has_tag ? name.tag : NULL, &row);
        if (r < 0)
                return r;

        return e2b_reply(call, json_pack("{so sb}", "templateID",
                                         render_template_id(field_text(row, "template_id"), row), "public",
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
        auto_json json_t *rows = NULL, *tags = json_array();

        int r = tags_list(&call->caller, name.name, &rows);
        if (r < 0)
                return r;

        for_each_item(row, rows)
                if (json_array_append_new(tags, json_pack("{sO sO sO}", "tag", field(row, "tag"), "buildID",
                                                          field(row, "build_id"), "createdAt",
                                                          field(row, "created_at"))) < 0)
                        return -ENOMEM;
        return e2b_reply(call, TAKE_PTR(tags));
}
