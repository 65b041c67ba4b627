/* templates.c: see templates.h. */
#include "lib/service/template/templates.h"

#include "lib/base/text.h"
#include "lib/egress/sealed.h"
#include "lib/rack/rack.h"
#include "lib/service/guest/guest_call.h"

#define NAME_ALPHABET LETTERS DIGITS "._-"
#define TEMPLATES_MAX 10000
#define UNFINISHED_BUILDS_MAX 256
#define IN_SCOPE " organization_id IS NOT DISTINCT FROM $1 "
#define IS_NAMED " (name = $2 OR replace(id::text, '-', '') = $2) "

static bool is_name(const char *name) {
        return text_is_made_of(name, NAME_ALPHABET, 1, 255) && !STR_IN_SET(name, ".", "..");
}

static bool is_tag(const char *tag) {
        return text_is_made_of(tag, NAME_ALPHABET, 1, 128) && !strchr(".-", tag[0]);
}

int template_resolve(Caller *caller, const char *reference, json_t **row) {
        size_t length = strcspn(reference, ":@");
        const char *name = FORMAT("%.*s", (int) length, reference), *suffix = reference + length;
        const char *digest = startswith(suffix, "@sha256:"), *tag = startswith(suffix, ":");

        if (!is_name(name) || !(digest ? text_is_made_of(digest, LOWER_HEX, 12, 64)
                                : tag  ? is_tag(tag)
                                       : suffix[0] == '\0'))
                return fail_field(&caller->fault, FAULT_INVALID, "template",
                                  "template must be name, name:tag or name@sha256:<12 to 64 hex digits>");

        int r = db_row(caller->service->db, row,
                       SQL("SELECT * FROM find_release($1, $2)", template_scope(caller), reference));
        if (r == 0)
                return fail_field(&caller->fault, FAULT_NOT_FOUND, "template",
                                  "there is no template \"%s\"; GET /v1/templates lists them", reference);
        return MIN(r, 0);
}

int template_load(Caller *caller, const char *name, json_t **row) {
        int r = db_row(caller->service->db, row,
                       SQL("SELECT * FROM custom_templates WHERE" IN_SCOPE "AND" IS_NAMED,
                           template_scope(caller), name));

        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND,
                             "there is no template \"%.255s\" that you can change", name)
                      : MIN(r, 0);
}

int template_ensure(Caller *caller, const char *name, json_t **row) {
        Uuid id = uuid_new(), compact = uuid_compact(id.text);

        if (name && (!is_name(name) || STR_IN_SET(name, "seed", "code-runtime")))
                return fail_field(
                        &caller->fault, FAULT_INVALID, "name",
                        "a template's name is 1 to 255 letters, digits, dots, - and _; seed and code-runtime are reserved");

        int r = db_exec(
                caller->service->db,
                SQL("INSERT INTO custom_templates (organization_id, name, id) SELECT $1::uuid, $2::text, $3 "
                    "WHERE (SELECT count(*) < $4 AND count(*) FILTER (WHERE" IS_NAMED
                    ") = 0 FROM custom_templates WHERE" IN_SCOPE ") "
                    "ON CONFLICT DO NOTHING",
                    template_scope(caller), name ? name : compact.text, id.text, TEMPLATES_MAX));
        if (r >= 0)
                r = template_load(caller, name ? name : compact.text, row);
        if (r == FAULTED)
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "there are %d templates and snapshots already; delete one", TEMPLATES_MAX);
        return r < 0 ? r : field_is(*row, "id", id.text);
}

int template_delete(Caller *caller, const char *name) {
        auto_json json_t *row = NULL;

        int r = template_load(caller, name, &row);
        return r < 0 ? r
                     : db_exec(caller->service->db,
                               SQL("DELETE FROM custom_templates WHERE id = $1", field_text(row, "id")));
}

int tags_check(Caller *caller, const json_t *tags) {
        for_each_text(tag, tags)
                if (!is_tag(tag))
                        return fail_field(
                                &caller->fault, FAULT_INVALID, "tags",
                                "\"%.128s\" is no tag: one has 1 to 128 letters, digits, dots, - and _, and begins with neither of . and -",
                                tag);
        return 0;
}

int tags_assign(Caller *caller, const char *build, const json_t *tags) {
        auto_json json_t *row = NULL;

        int r = tags_check(caller, tags);
        if (r >= 0)
                r = build_load(caller, build, &row);
        if (r >= 0 && !field_is(row, "state", "ready"))
                return fail(&caller->fault, FAULT_CONFLICT, "only a build that has succeeded can be tagged");
        return r < 0 ? r
                     : db_exec(caller->service->db,
                               SQL("INSERT INTO template_tags (template_id, tag, build_id) "
                                   "SELECT DISTINCT $1::uuid, tag, $2::uuid FROM jsonb_array_elements_text($3) AS tag "
                                   "ON CONFLICT (template_id, tag) DO UPDATE SET build_id = $2, created_at = clock_timestamp()",
                                   field_text(row, "template_id"), build, tags));
}

int tags_remove(Caller *caller, const char *name, const json_t *tags) {
        auto_json json_t *row = NULL;

        int r = template_load(caller, name, &row);
        return r < 0 ? r
                     : db_exec(caller->service->db,
                               SQL("DELETE FROM template_tags WHERE template_id = $1 AND $2::jsonb ? tag",
                                   field_text(row, "id"), tags));
}

int build_create(Caller *caller, const json_t *template, const json_t *tags, const json_t *resources,
                 Uuid *ret) {
        *ret = uuid_new();

        int r = tags_check(caller, tags);
        if (r >= 0)
                r = db_exec(
                        caller->service->db,
                        SQL("INSERT INTO builds (id, template_id, organization_id, tags, resources) "
                            "SELECT $1, $2, $3, $4, coalesce($5, jsonb '{}') WHERE (SELECT count(*) FROM builds WHERE organization_id = $3 "
                            "  AND state IN ('waiting', 'building') AND updated_at > now() - interval '1 hour') < $6 "
                            "ON CONFLICT (id) DO UPDATE SET tags = $4",
                            ret->text, field_text(template, "id"), organization_of(caller), tags, resources,
                            UNFINISHED_BUILDS_MAX));
        return r == 0 ? fail(&caller->fault, FAULT_RATE_LIMITED, "there are %d unfinished builds already",
                             UNFINISHED_BUILDS_MAX)
                      : MIN(r, 0);
}

int build_load(Caller *caller, const char *id, json_t **row) {
        Uuid parsed;

        int r = uuid_parse(id, &parsed) < 0
                        ? 0
                        : db_row(caller->service->db, row,
                                 SQL("SELECT id, template_id, name, state, tags, resources, digest, failed_step, error, created_at, updated_at "
                                     "FROM builds JOIN (SELECT id AS template_id, name FROM custom_templates WHERE" IN_SCOPE
                                     ") AS own USING (template_id) WHERE id = $2",
                                     template_scope(caller), parsed.text));
        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such build") : MIN(r, 0);
}

static int seal_login(Caller *caller, json_t *login) {
        Sealer sealer;

        if (!field(login, "password"))
                return 0;

        int r = sealer_load(caller->service->db, &sealer, &caller->fault);
        return r < 0 ? r : field_seal(&sealer, SECRET_LOGIN, organization_of(caller), login, "password");
}

/* A request that is sent again has the same recipe, but for its password, which seals differently each time.
 * The build then keeps the recipe that it has. */
int build_start(Caller *caller, const char *id, const json_t *recipe) {
        auto_json json_t *stored = json_deep_copy(recipe);

        int r = stored ? seal_login(caller, field(stored, "login")) : -ENOMEM;
        if (r < 0)
                return r;

        r = db_exec(
                caller->service->db,
                SQL("UPDATE builds SET state = 'building', updated_at = now(), node_id = coalesce(node_id, $4), "
                    " recipe = coalesce(recipe, $2::jsonb || jsonb_build_object('is_shared', $3::boolean)) "
                    "WHERE id = $1 AND (state = 'waiting' "
                    " OR (recipe - 'is_shared') #- '{login,sealed_password}' = $2 #- '{login,sealed_password}')",
                    id, stored, caller->manages_shared, rack_own_node()));
        if (r == 0)
                return fail(&caller->fault, FAULT_CONFLICT, "the build has been started already");
        return r < 0 ? r
                     : ipc_call(BUILDER_ADDRESS, BUILDER_METHOD("Poke"), json_object(), after(MINUTE), NULL,
                                &caller->fault);
}
