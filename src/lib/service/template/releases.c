/* releases.c: resolves references to releases, lists releases, and moves tags. */
#include "lib/service/template/releases.h"

#include "lib/service/template/builds.h"
#include "lib/service/template/templates.h"

#define SELECT_RELEASES                                                                                      \
        "SELECT build_id AS id, name, digest, tags, built_at FROM releases "                                 \
        "WHERE build_id IS NOT NULL AND organization_id IS NOT DISTINCT FROM $1 "

static bool is_tag(const char *tag) {
        return text_is_made_of(tag, LETTERS DIGITS "._-", 1, 128) && !strchr(".-", tag[0]);
}

static bool is_reference(const char *reference) {
        size_t length = strcspn(reference, ":@");
        const char *suffix = reference + length;
        const char *digest = startswith(suffix, "@sha256:"), *tag = startswith(suffix, ":");

        if (!is_template_name(FORMAT("%.*s", (int) length, reference)))
                return false;
        if (digest)
                return text_is_made_of(digest, LOWER_HEX, 12, 64);
        return tag ? is_tag(tag) : suffix[0] == '\0';
}

int template_resolve(Caller *caller, const char *reference, json_t **release) {
        if (!is_reference(reference))
                return fail_field(&caller->fault, FAULT_INVALID, "template",
                                  "template must be name, name:tag or name@sha256:<12 to 64 hex digits>");

        int r = db_row(caller->service->db, release,
                       SQL("SELECT * FROM find_release($1, $2)", template_scope(caller), reference));
        if (r == 0)
                return fail_field(&caller->fault, FAULT_NOT_FOUND, "template",
                                  "there is no template \"%s\"; GET /v1/templates lists them", reference);
        return MIN(r, 0);
}

int template_recall(Caller *caller, const char *reference, json_t **release) {
        int r = is_reference(reference)
                        ? db_cached_row(
                                  caller->service->db, release,
                                  SQL("SELECT name, digest, manifest, defaults, $1::uuid AS organization_id, "
                                      " $1::uuid || $2::text AS cache_subject, " CACHE_MSEC " AS cache_msec "
                                      "FROM find_release($1, $2)",
                                      organization_of(caller), reference))
                        : 0;

        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such template") : MIN(r, 0);
}

void template_forget(Caller *caller, const char *reference) {
        db_cache_forget(caller->service->db, FORMAT("%s%s", organization_of(caller), reference));
}

int release_find_template(Caller *caller, const char *name, const char *tag, json_t **row) {
        int r = db_row(caller->service->db, row,
                       SQL("SELECT name, template_id, organization_id FROM releases "
                           "WHERE coalesce(organization_id, $1) = $1 AND (name = $2 OR aliases ? $2) "
                           " AND ($3::text IS NULL OR tags ? $3) AND key_may_use($4, 'templates', name) "
                           "ORDER BY rank LIMIT 1",
                           organization_of(caller), name, tag, bounded_key_of(caller)));

        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no template \"%s\"", name)
                      : MIN(r, 0);
}

int releases_list(Caller *caller, const PageRequest *request, PageRows *ret) {
        return page_fetch(
                caller, request,
                SQL(SELECT_RELEASES
                    "AND ($2::uuid IS NULL OR build_id < $2) AND key_may_use($4, 'templates', name) "
                    "ORDER BY build_id DESC LIMIT $3",
                    template_scope(caller), request->after, request->limit + 1, bounded_key_of(caller)),
                ret);
}

int release_tag(Caller *caller, const Uuid *id, const char *tag, json_t **release) {
        auto_json json_t *tags = json_pack("[s]", tag);

        int r = tags ? tags_assign(caller, id->text, tags) : -ENOMEM;
        if (r >= 0)
                r = db_row(caller->service->db, release,
                           SQL(SELECT_RELEASES "AND build_id = $2", template_scope(caller), id->text));
        return MIN(r, 0);
}

int tags_check(Caller *caller, const json_t *tags) {
        for_each_text(tag, tags)
                if (!is_tag(tag))
                        return fail_field(&caller->fault, FAULT_INVALID, "tags",
                                          "\"%.128s\" is no tag: one has 1 to 128 letters, digits, dots, "
                                          "- and _, and begins with neither of . and -",
                                          tag);
        return 0;
}

int tags_assign(Caller *caller, const char *build, const json_t *tags) {
        auto_json json_t *row = NULL;

        int r = tags_check(caller, tags);
        if (r >= 0)
                r = build_load(caller, build, &row);
        if (r < 0)
                return r;
        if (!field_is(row, "state", "ready"))
                return fail(&caller->fault, FAULT_CONFLICT, "only a build that has succeeded can be tagged");

        return db_exec(
                caller->service->db,
                SQL("INSERT INTO template_tags (template_id, tag, build_id) "
                    "SELECT DISTINCT $1::uuid, tag, $2::uuid FROM jsonb_array_elements_text($3) AS tag "
                    "ON CONFLICT (template_id, tag) "
                    " DO UPDATE SET build_id = $2, created_at = clock_timestamp()",
                    field_text(row, "template_id"), build, tags));
}

int tags_remove(Caller *caller, const char *template, const json_t *tags) {
        auto_json json_t *row = NULL;

        int r = template_load(caller, template, &row);
        return r < 0 ? r
                     : db_exec(caller->service->db,
                               SQL("DELETE FROM template_tags WHERE template_id = $1 AND $2::jsonb ? tag",
                                   field_text(row, "id"), tags));
}

int tags_list(Caller *caller, const char *template, json_t **rows) {
        auto_json json_t *row = NULL;

        int r = template_load(caller, template, &row);
        return r < 0 ? r
                     : db_rows(caller->service->db, rows,
                               SQL("SELECT tag, build_id, created_at FROM template_tags "
                                   "WHERE template_id = $1 ORDER BY created_at DESC",
                                   field_text(row, "id")));
}
