/* templates.c: creates, changes and deletes templates. */
#include "lib/service/template/templates.h"

#include "lib/model/idle_policy.h"
#include "lib/service/network/network_policy.h"
#include "lib/service/network/references.h"
#include "lib/service/template/catalog.h"

#define TEMPLATES_MAX 10000
#define IN_SCOPE " organization_id IS NOT DISTINCT FROM $1 "
#define IS_NAMED " (name = $2 OR replace(id::text, '-', '') = $2) "

bool is_template_name(const char *name) {
        return text_is_made_of(name, LETTERS DIGITS "._-", 1, 255) && !STR_IN_SET(name, ".", "..");
}

int template_load(Caller *caller, const char *name, json_t **row) {
        int r = db_row(caller->service->db, row,
                       SQL("SELECT * FROM custom_templates WHERE" IN_SCOPE "AND" IS_NAMED
                           "AND key_may_use($3, 'templates', name)",
                           template_scope(caller), name, bounded_key_of(caller)));

        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND,
                             "there is no template \"%.255s\" that you can change", name)
                      : MIN(r, 0);
}

int template_ensure(Caller *caller, const char *name, json_t **row) {
        Uuid id = uuid_new(), compact = uuid_compact(id.text);

        if (name && (!is_template_name(name) || STR_IN_SET(name, "seed", "code-runtime")))
                return fail_field(&caller->fault, FAULT_INVALID, "name",
                                  "a template's name is 1 to 255 letters, digits, dots, - and _; "
                                  "seed and code-runtime are reserved");

        int r = db_exec(caller->service->db,
                        SQL("INSERT INTO custom_templates (organization_id, name, id) "
                            "SELECT $1::uuid, $2::text, $3 "
                            "WHERE (SELECT count(*) < $4 AND count(*) FILTER (WHERE" IS_NAMED ") = 0 "
                            "       FROM custom_templates WHERE" IN_SCOPE ") "
                            "ON CONFLICT DO NOTHING",
                            template_scope(caller), name ? name : compact.text, id.text, TEMPLATES_MAX));
        if (r >= 0)
                r = template_load(caller, name ? name : compact.text, row);
        if (r == FAULTED)
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "there are %d templates and snapshots already; delete one", TEMPLATES_MAX);
        return r < 0 ? r : field_is(*row, "id", id.text);
}

static int check_settings(Caller *caller, const TemplateSettings *settings) {
        json_t *policy = settings->network_policy;

        int r = settings->idle_policy ? idle_policy_check(settings->idle_policy, &caller->fault) : 0;
        if (r >= 0 && policy)
                r = network_policy_normalize(policy, &caller->fault);
        if (r < 0)
                return r;
        if (caller->manages_shared && json_array_size(field(policy, "network_credential_rules")) > 0)
                return fail_field(&caller->fault, FAULT_INVALID, "network_policy",
                                  "a template for every organization can name no credential");
        return network_policy_hold_references(caller, policy, "network_policy");
}

typedef struct Change {
        Caller *caller;
        const char *name;
        const TemplateSettings *settings;
        bool creates;
        json_t **template;
} Change;

static int apply_change(void *userdata) {
        const Change *change = userdata;
        const TemplateSettings *settings = change->settings;
        Caller *caller = change->caller;

        int r = check_settings(caller, settings);
        if (r >= 0)
                r = change->creates ? template_ensure(caller, change->name, change->template)
                                    : template_load(caller, change->name, change->template);
        if (r < 0)
                return r;
        if (r == 0 && change->creates)
                return fail_field(&caller->fault, FAULT_CONFLICT, "name",
                                  "there is a template \"%s\" already",
                                  field_text(*change->template, "name"));

        auto_json json_t *defaults = json_pack("{sO* sO*}", "auto_lifecycle", settings->idle_policy,
                                               "network_policy", settings->network_policy);
        return db_exec(caller->service->db,
                       SQL("UPDATE custom_templates SET description = coalesce($2, description), "
                           " defaults = defaults || $3, updated_at = now() WHERE id = $1",
                           field_text(*change->template, "id"), settings->description, defaults));
}

static int change_template(Change change, json_t **entry) {
        auto_json json_t *template = NULL;

        change.template = &template;
        int r = db_transact(change.caller->service->db, apply_change, &change);
        return r < 0 ? r : catalog_find(change.caller, field_text(template, "name"), entry);
}

int template_create(Caller *caller, const char *name, const TemplateSettings *settings, json_t **entry) {
        return change_template((Change) { caller, name, settings, .creates = true }, entry);
}

int template_update(Caller *caller, const char *name, const TemplateSettings *settings, json_t **entry) {
        return change_template((Change) { caller, name, settings, .creates = false }, entry);
}

int template_delete(Caller *caller, const char *name) {
        auto_json json_t *row = NULL;

        int r = template_load(caller, name, &row);
        return r < 0 ? r
                     : db_exec(caller->service->db,
                               SQL("DELETE FROM custom_templates WHERE id = $1", field_text(row, "id")));
}
