/* catalog.c: the queries that describe templates to their users. */
#include "lib/service/template/catalog.h"

#include "lib/service/template/templates.h"

/* For a row of releases: its base snapshots, or the capture that it is if that has memory. */
#define BASES_OF_RELEASE                                                                                     \
        "(SELECT coalesce(jsonb_agg(jsonb_build_object("                                                     \
        "  'id', id, 'vcpu', vcpu, 'memory_mib', memory_mib) ORDER BY id), '[]') "                           \
        " FROM snapshots WHERE ready AND ((kind = 'base' AND template_digest = digest) "                     \
        "  OR (manifest->'has_memory' = 'true' AND id::text = manifest->>'image')))"

#define RELEASES_OF_ENTRY                                                                                    \
        "(SELECT coalesce(jsonb_agg(jsonb_build_object("                                                     \
        "  'name', name, 'digest', digest, 'tags', tags, 'built_at', built_at, 'vcpu', manifest->'vcpu', "   \
        "  'memory_mib', manifest->'memory_mib', 'disk_mib', manifest->'disk_mib', "                         \
        "  'bases', " BASES_OF_RELEASE ") ORDER BY built_at DESC), '[]') "                                   \
        " FROM releases WHERE releases.name = known.name AND releases.rank = known.rank AND tags <> '[]' "   \
        "  AND releases.organization_id IS NOT DISTINCT FROM known.organization_id)"

/* $1 is the scope, and $2 the caller's bounded key. Rank is 0 for an organization's template, 1 for a shared
 * one and 2 for a stock one, so with "ORDER BY name, rank" each name gives the template that a create would
 * get. */
#define SELECT_ENTRIES                                                                                       \
        "SELECT DISTINCT ON (name) *, " RELEASES_OF_ENTRY " AS releases FROM ("                              \
        " SELECT name, aliases, description, jsonb '{}' AS defaults, created_at, updated_at, "               \
        "  2 AS rank, NULL::uuid AS organization_id FROM templates "                                         \
        " UNION ALL SELECT name, '[]', description, defaults, created_at, updated_at, "                      \
        "  (organization_id IS NULL)::integer, organization_id FROM custom_templates "                       \
        " WHERE organization_id IS NULL OR organization_id = $1) AS known "                                  \
        "WHERE key_may_use($2, 'templates', name) "

int catalog_list(Caller *caller, const PageRequest *request, PageRows *ret) {
        return page_fetch(caller, request,
                          SQL(SELECT_ENTRIES "AND name > coalesce($3, '') ORDER BY name, rank LIMIT $4",
                              template_scope(caller), bounded_key_of(caller), request->after,
                              request->limit + 1),
                          ret);
}

int catalog_find(Caller *caller, const char *name, json_t **entry) {
        int r = db_row(caller->service->db, entry,
                       SQL(SELECT_ENTRIES "AND (name = $3 OR aliases ? $3) ORDER BY name, rank",
                           template_scope(caller), bounded_key_of(caller), name));
        if (r == 0)
                return fail_field(&caller->fault, FAULT_NOT_FOUND, "template",
                                  "there is no template \"%s\"; GET /v1/templates lists them", name);
        return MIN(r, 0);
}

#define SPAWNS " FROM sandboxes WHERE" SANDBOX_IN_SCOPE(1, 2) "AND split_part(template, ':', 1) = custom.name"

/* $1 and $2 are the CALLER_SCOPE(). A template's best build is the newest that is ready, or else its newest.
 */
#define SELECT_SUMMARIES                                                                                     \
        "SELECT custom.*, to_jsonb(build) AS build, "                                                        \
        " (SELECT count(*) FROM builds WHERE template_id = custom.id) AS builds, "                           \
        " (SELECT count(*)" SPAWNS ") AS spawns, (SELECT max(created_at)" SPAWNS ") AS spawned_at "          \
        "FROM custom_templates AS custom, LATERAL ("                                                         \
        " SELECT id, shown_build_state(state, is_queued) AS state, "                                         \
        "  coalesce(manifest, resources) - 'env' AS sizes FROM builds "                                      \
        " WHERE template_id = custom.id ORDER BY state = 'ready' DESC, id DESC LIMIT 1) AS build "           \
        "WHERE coalesce(organization_id, $1) = $1 AND key_may_use($2, 'templates', name) "

int catalog_list_summaries(Caller *caller, const PageRequest *request, PageRows *ret) {
        return page_fetch(caller, request,
                          SQL(SELECT_SUMMARIES
                              "AND source_sandbox_id IS NULL AND ($3::uuid IS NULL OR custom.id < $3) "
                              "ORDER BY custom.id DESC LIMIT $4",
                              CALLER_SCOPE(caller), request->after, request->limit + 1),
                          ret);
}

int catalog_find_summary(Caller *caller, const char *name, json_t **summary) {
        Db *db = caller->service->db;

        int r = db_row(db, summary,
                       SQL(SELECT_SUMMARIES "AND (name = $3 OR replace(custom.id::text, '-', '') = $3) "
                                            "ORDER BY organization_id NULLS LAST",
                           CALLER_SCOPE(caller), name));

        /* A stock template has no builds, so the start of its digest serves as the ID of one. */
        if (r == 0)
                r = db_row(
                        db, summary,
                        SQL("SELECT name, created_at, updated_at, jsonb_build_object("
                            " 'id', left(digest, 32)::uuid, 'state', 'ready', 'sizes', manifest) AS build "
                            "FROM templates WHERE (name = $1 OR aliases ? $1) AND key_may_use($2, 'templates', name)",
                            name, bounded_key_of(caller)));
        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no template \"%s\"", name)
                      : MIN(r, 0);
}
