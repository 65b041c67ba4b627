/* builds.c: records builds and hands them to space-builder, and reads what that writes about them. */
#include "lib/service/template/builds.h"

#include "lib/egress/sealed.h"
#include "lib/model/admission.h"
#include "lib/rack/rack.h"
#include "lib/service/network/references.h"
#include "lib/service/template/releases.h"
#include "lib/service/template/templates.h"

#define UNFINISHED_BUILDS_MAX 256
#define SHOWN_STATE                                                                                          \
        " shown_build_state(state, is_queued) AS state, state = 'building' AND is_queued AS queued, "
#define SELECT_LINES "SELECT sequence, level, step, message, created_at FROM build_logs WHERE build_id = $1"

int build_create(Caller *caller, const json_t *template, const json_t *tags, const json_t *resources,
                 Uuid *ret) {
        *ret = uuid_new();

        int r = tags_check(caller, tags);
        if (r < 0)
                return r;

        /* A conflict on the ID means that this statement was sent twice, and the update counts that row. */
        r = db_exec(caller->service->db,
                    SQL("INSERT INTO builds (id, template_id, organization_id, tags, resources) "
                        "SELECT $1, $2, $3, $4, coalesce($5, jsonb '{}') "
                        "WHERE (SELECT count(*) FROM builds "
                        "       WHERE organization_id = $3 AND state IN ('waiting', 'building') "
                        "        AND (recipe IS NOT NULL OR updated_at > now() - interval '1 hour')) < $6 "
                        "ON CONFLICT (id) DO UPDATE SET tags = $4",
                        ret->text, field_text(template, "id"), organization_of(caller), tags, resources,
                        UNFINISHED_BUILDS_MAX));
        return r == 0 ? fail(&caller->fault, FAULT_RATE_LIMITED, "there are %d unfinished builds already",
                             UNFINISHED_BUILDS_MAX)
                      : MIN(r, 0);
}

/* A build's own disk is not charged, so it may be no larger than the usual one and what is left of the quota.
 * Each step's result is admitted again when it is stored. */
static int admit_build(Caller *caller, const NewBuild *build) {
        int64_t mib = MAX(field_int(build->resources, "disk_mib") - DEFAULT_BUILD_DISK_MIB, 1);

        return admit_storage(caller->service->db, organization_of(caller), rack_own_node(), mib,
                             &caller->fault);
}

/* The checks come first, so that a build which they refuse leaves no new template behind. */
static int prepare(Caller *caller, const NewBuild *build, const json_t *network_policy, json_t **template,
                   Uuid *ret) {
        int r = tags_check(caller, build->tags);
        if (r >= 0)
                r = admit_build(caller, build);
        if (r >= 0)
                r = network_policy_hold_references(caller, network_policy, "network_policy");
        if (r >= 0)
                r = template_ensure(caller, build->template, template);
        if (r >= 0 && build->description)
                r = db_exec(caller->service->db,
                            SQL("UPDATE custom_templates SET description = $2 WHERE id = $1",
                                field_text(*template, "id"), build->description));
        return r < 0 ? r : build_create(caller, *template, build->tags, build->resources, ret);
}

int build_prepare(Caller *caller, const NewBuild *build, json_t **template, Uuid *ret) {
        return prepare(caller, build, NULL, template, ret);
}

/* The copy has its password and its secrets sealed. */
static int seal_recipe(Caller *caller, const json_t *recipe, json_t **ret) {
        Sealer sealer;

        *ret = json_deep_copy(recipe);
        if (!*ret || !(field(field(recipe, "login"), "password") || field(recipe, "secrets")))
                return *ret ? 0 : -ENOMEM;

        int r = sealer_load(caller->service->db, &sealer, &caller->fault);
        return r < 0 ? r : recipe_seal(&sealer, organization_of(caller), *ret);
}

/* A request that is sent again has the same recipe, except for its password, which seals differently each
 * time. The build then keeps the recipe that it has. */
static int store_recipe(Caller *caller, const char *id, const json_t *sealed) {
        int r = db_exec(
                caller->service->db,
                SQL("UPDATE builds SET state = 'building', updated_at = now(), "
                    " is_queued = is_queued OR state = 'waiting', node_id = coalesce(node_id, $4), "
                    " recipe = coalesce(recipe, $2::jsonb || jsonb_build_object('is_shared', $3::boolean)) "
                    "WHERE id = $1 AND (state = 'waiting' OR "
                    " (recipe - 'is_shared') #- '{login,sealed_password}' = $2 #- '{login,sealed_password}')",
                    id, sealed, caller->manages_shared, rack_own_node()));

        return r == 0 ? fail(&caller->fault, FAULT_CONFLICT, "the build has been started already")
                      : MIN(r, 0);
}

static int poke_builder(Caller *caller) {
        return ipc_call(BUILDER_ADDRESS, BUILDER_METHOD("Poke"), json_object(), after(MINUTE), NULL,
                        &caller->fault);
}

int build_start(Caller *caller, const char *id, const json_t *recipe) {
        auto_json json_t *sealed = NULL;

        int r = seal_recipe(caller, recipe, &sealed);
        if (r >= 0)
                r = store_recipe(caller, id, sealed);
        return r < 0 ? r : poke_builder(caller);
}

typedef struct ImportBuild {
        Caller *caller;
        const NewBuild *build;
        const char *image;
        const json_t *sealed;
        Uuid *id;
} ImportBuild;

/* The update locks the template's row, so that concurrent callers find each other's build. */
static int find_or_add_import(void *userdata) {
        const ImportBuild *import = userdata;
        Caller *caller = import->caller;
        Db *db = caller->service->db;
        auto_json json_t *template = NULL, *running = NULL;

        int r = template_ensure(caller, import->build->template, &template);
        if (r >= 0)
                r = db_exec(db, SQL("UPDATE custom_templates SET imported_from = $2, used_at = now(), "
                                    " description = 'Imported from ' || $2 WHERE id = $1",
                                    field_text(template, "id"), import->image));
        if (r >= 0)
                r = db_row(
                        db, &running,
                        SQL("SELECT id FROM builds WHERE template_id = $1 AND (state = 'building' "
                            " OR id IN (SELECT build_id FROM template_tags WHERE template_id = $1 AND tag = 'latest')) "
                            "LIMIT 1",
                            field_text(template, "id")));
        if (r != 0)
                return r < 0 ? r : uuid_parse(field_text(running, "id"), import->id);

        r = admit_build(caller, import->build);
        if (r >= 0)
                r = build_create(caller, template, import->build->tags, import->build->resources, import->id);
        return r < 0 ? r : store_recipe(caller, import->id->text, import->sealed);
}

int build_submit_import(Caller *caller, const NewBuild *build, const char *image, const json_t *recipe,
                        Uuid *ret) {
        auto_json json_t *sealed = NULL;

        int r = seal_recipe(caller, recipe, &sealed);
        if (r >= 0)
                r = db_transact(caller->service->db, find_or_add_import,
                                &(ImportBuild) { caller, build, image, sealed, ret });
        return r < 0 ? r : poke_builder(caller);
}

int build_submit(Caller *caller, const NewBuild *build, const json_t *recipe, json_t **row) {
        auto_json json_t *template = NULL;
        Uuid id;

        int r = prepare(caller, build, field(recipe, "network_policy"), &template, &id);
        if (r >= 0)
                r = build_start(caller, id.text, recipe);
        return r < 0 ? r : build_load(caller, id.text, row);
}

int build_load(Caller *caller, const char *id, json_t **row) {
        Uuid parsed;
        int r = 0;

        if (uuid_parse(id, &parsed) >= 0)
                r = db_row(caller->service->db, row,
                           SQL("SELECT id, template_id, name," SHOWN_STATE
                               "tags, resources, digest, failed_step, "
                               " error, created_at, updated_at "
                               "FROM builds JOIN (SELECT id AS template_id, name FROM custom_templates "
                               " WHERE organization_id IS NOT DISTINCT FROM $1) AS own USING (template_id) "
                               "WHERE id = $2 AND key_may_use($3, 'templates', name)",
                               template_scope(caller), parsed.text, bounded_key_of(caller)));
        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such build") : MIN(r, 0);
}

int build_load_of(Caller *caller, const char *template, const Uuid *id, json_t **row) {
        int r = build_load(caller, id->text, row);
        if (r < 0)
                return r;

        Uuid template_id = uuid_compact(field_text(*row, "template_id"));
        if (!field_is(*row, "name", template) && !streq(template_id.text, template))
                return fail(&caller->fault, FAULT_NOT_FOUND, "the template has no such build");
        return 0;
}

int build_delete(Caller *caller, const char *template, const Uuid *id) {
        auto_json json_t *row = NULL;

        /* The notification wakes the streams of the build's log, which then find it gone. */
        int r = build_load_of(caller, template, id, &row);
        return r < 0 ? r
                     : db_exec(caller->service->db, SQL("DELETE FROM builds WHERE id = $1 "
                                                        "RETURNING pg_notify('sandbox_changed', id::text)",
                                                        id->text));
}

int builds_list(Caller *caller, const char *template, BuildFilter filter, const PageRequest *request,
                PageRows *ret) {
        auto_json json_t *row = NULL;

        int r = template_load(caller, template, &row);
        if (r < 0)
                return r;

        return page_fetch(
                caller, request,
                SQL("SELECT id, $2::text AS name," SHOWN_STATE
                    "digest, failed_step, error, created_at, updated_at, "
                    " current_tags, jsonb_build_object('vcpu', shape->'vcpu', "
                    "  'memory_mib', shape->'memory_mib', 'disk_mib', shape->'disk_mib') AS sizes "
                    "FROM builds, LATERAL (SELECT coalesce(manifest, resources) AS shape) AS wanted, "
                    " LATERAL (SELECT coalesce(jsonb_agg(tag), '[]') AS current_tags FROM template_tags "
                    "          WHERE build_id = id) AS own "
                    "WHERE template_id = $1 "
                    " AND coalesce(shown_build_state(state, is_queued) = ANY (string_to_array($3, ',')), true) "
                    " AND coalesce(current_tags ?| string_to_array($4, ','), true) "
                    " AND ($5::uuid IS NULL OR id < $5) ORDER BY id DESC LIMIT $6",
                    field_text(row, "id"), field_text(row, "name"), filter.states, filter.tags,
                    request->after, request->limit + 1),
                ret);
}

int build_log_list(Caller *caller, const json_t *build, const PageRequest *request, PageRows *ret) {
        return page_fetch(caller, request,
                          SQL(SELECT_LINES SEQUENCE_ASCENDS, field_text(build, "id"), request->after,
                              request->limit + 1),
                          ret);
}

int build_log_read(Caller *caller, const json_t *build, int64_t sequence, int max, json_t **lines) {
        return db_rows(caller->service->db, lines,
                       SQL(SELECT_LINES SEQUENCE_ASCENDS, field_text(build, "id"), sequence, max));
}
