/* bounded_keys.c: checks the bounds and scopes that are asked for a key, mints keys, and changes their
 * bounds. */
#include "lib/service/account/bounded_keys.h"

#include "lib/model/api_key.h"
#include "lib/service/access/stored_bounds.h"
#include "lib/service/account/organizations.h"
#include "lib/service/network/egress.h"
#include "lib/service/network/network_policy.h"
#include "lib/service/network/references.h"
#include "lib/service/sandbox/sandboxes.h"

#define OVERDUE_DELETE_WAIT MINUTE

#define DESCENDS_FROM(key) " lineage @> ARRAY[$" #key "::uuid] AND id <> $" #key " "

/* All that can be of use to a bounded key, the higher scope of an area first. */
static const char *const bounded_scopes[] = {
        "sandboxes:write", "sandboxes:exec", "sandboxes:read", "templates:read",
        "volumes:read",    "secrets:read",   "events:read",    NULL,
};

/* Gives the wanted scopes, or with NULL all that a bounded key can have and that the parent has. */
static int choose_scopes(const json_t *wanted, const Scopes *parents, json_t **ret, Fault *fault) {
        for_each_text(scope, wanted) {
                if (!str_in_list(scope, bounded_scopes))
                        return fail_field(
                                fault, FAULT_INVALID, "scopes",
                                "a bounded key cannot have the scope %s, which reaches what others share",
                                scope);
                if (!scopes_allow(parents, scope))
                        return refuse_past_bound(fault, "scopes", FORMAT("it does not have %s", scope));
        }

        *ret = wanted ? json_deep_copy(wanted) : json_array();
        for (const char *const *scope = bounded_scopes; !wanted && *scope; scope++) {
                Scopes chosen = scopes_parse(*ret);

                if (scopes_allow(parents, *scope) && !scopes_allow(&chosen, *scope))
                        json_array_append_new(*ret, json_string(*scope));
        }
        return *ret ? 0 : -ENOMEM;
}

/* The row's "item" is the template's own name, or the ID of the secret or the volume. */
static int find_item(Caller *caller, BoundList list, const char *given, json_t **row) {
        Db *db = caller->service->db;

        if (list == BOUND_TEMPLATES)
                return db_row(db, row,
                              SQL("SELECT name AS item FROM (SELECT name, 0 AS rank FROM custom_templates "
                                  "  WHERE coalesce(organization_id, $1) = $1 AND name = $2 "
                                  " UNION ALL SELECT name, 1 FROM templates WHERE name = $2 OR aliases ? $2"
                                  ") AS known ORDER BY rank LIMIT 1",
                                  organization_of(caller), given));
        if (list == BOUND_SECRETS)
                return db_row(db, row,
                              SQL("SELECT id AS item FROM credentials WHERE organization_id = $1 "
                                  " AND deleted_at IS NULL AND (name = $2 OR id::text = lower($2))",
                                  organization_of(caller), given));
        return db_row(db, row,
                      SQL("SELECT id AS item FROM volume_status "
                          "WHERE organization_id = $1 AND (name = $2 OR id::text = lower($2))",
                          organization_of(caller), given));
}

/* The parent's bound is checked first, so that the answer does not tell whether something outside it exists.
 */
static int resolve_item(Caller *caller, const Bounds *parent, BoundList list, json_t *item) {
        const char *given = json_string_value(item), *name = FORMAT("bounds.%s", bound_list_name(list));
        auto_json json_t *row = NULL;

        if (streq(given, ANY_ITEM))
                return 0;

        int r = find_item(caller, list, given, &row);
        if (r >= 0)
                r = bounds_check_item(parent, list, field_text(row, "item"), given, &caller->fault);
        if (r < 0)
                return r;
        if (!row)
                return fail_field(&caller->fault, FAULT_INVALID, name, "%s: the organization has no \"%s\"",
                                  name, given);
        return json_string_set(item, field_text(row, "item")) < 0 ? -ENOMEM : 0;
}

/* Puts the fields that a request gave into their stored form, and checks them against the parent's bounds. */
static int take_bounds(Caller *caller, const Uuid *organization, const Bounds *parent, json_t *document) {
        Caller owner = { caller->service, .principal.organization = *organization };
        json_t *network = field(document, "network");
        auto_json json_t *profiles = NULL;

        int r = network ? network_ceiling_normalize(network, "bounds.network", &owner.fault) : 0;
        if (r >= 0)
                r = network_policy_hold_references(&owner, network, "bounds.network");
        for (BoundList list = 0; list < BOUND_LISTS; list++)
                for_each_item(item, field(document, bound_list_name(list)))
                        r = r < 0 ? r : resolve_item(&owner, parent, list, item);
        if (r >= 0)
                r = bounds_load_profiles(&owner, parent, network, &profiles);
        if (r >= 0)
                r = bounds_check_document(parent, document, profiles, &owner.fault);
        caller->fault = owner.fault;
        return r;
}

/* parent is NULL for a key that an operator makes. */
static int store_key(Caller *caller, const KeyRequest *request, const Principal *parent, json_t **row) {
        auto_json json_t *document = request->bounds ? json_deep_copy(request->bounds) : json_object();
        auto_json json_t *scopes = NULL, *stock = NULL;
        auto_bounds Bounds inherited = {};
        Db *db = caller->service->db;
        Timestamp end = timestamp_format(request->expires_at == NEVER ? 0 : request->expires_at);

        int r = choose_scopes(request->scopes, parent ? &parent->scopes : &(Scopes) {}, &scopes,
                              &caller->fault);
        if (r >= 0)
                r = bounds_of_key(caller, parent ? parent->key.text : NULL, &inherited);
        if (r >= 0)
                r = take_bounds(caller, &request->organization, &inherited, document);
        if (r >= 0)
                r = db_row(
                        db, &stock,
                        SQL("SELECT coalesce(jsonb_agg(name ORDER BY name), '[]') AS names FROM templates"));
        if (r >= 0)
                r = bounds_complete(document, &inherited, field(stock, "names"));
        if (r >= 0)
                r = key_create(db,
                               &(NewKey) { request->organization.text, request->name, "user", scopes,
                                           .expires_at = request->expires_at == NEVER ? NULL : end.text,
                                           .bounds = document, .parent = parent ? parent->key.text : NULL },
                               row);
        return MIN(r, 0);
}

int bounded_key_issue(Caller *caller, const KeyRequest *request, json_t **row) {
        if (streq(request->role, "admin"))
                return fail_field(&caller->fault, FAULT_INVALID, "role",
                                  "an admin key cannot have bounds, since it can lift them");

        int r = organization_require(caller, &request->organization);
        return r < 0 ? r : store_key(caller, request, NULL, row);
}

typedef struct Minting {
        Caller *caller;
        const KeyRequest *request;
        json_t **row;
} Minting;

/* Locks the oldest key of the caller's lineage, so that the count holds until the commit, and gives the
 * caller's "expires_at", its "depth" below that key, and how many keys are "minted" below that key. */
static int lock_family(Caller *caller, json_t **row) {
        const char *key = caller->principal.key.text;
        Db *db = caller->service->db;
        auto_json json_t *root = NULL;

        int r = db_row(
                db, &root,
                SQL("SELECT id FROM api_keys "
                    "WHERE id = (SELECT coalesce(lineage[1], id) FROM api_keys WHERE id = $1) FOR NO KEY UPDATE",
                    key));
        if (r > 0)
                r = db_exec(db, SQL("DELETE FROM api_keys WHERE" DESCENDS_FROM(1)
                                    "AND expires_at <= now()",
                                    field_text(root, "id")));
        if (r >= 0 && root)
                r = db_row(db, row,
                           SQL("SELECT expires_at, coalesce(cardinality(lineage), 1) - 1 AS depth, "
                               " (SELECT count(*) FROM api_keys WHERE" DESCENDS_FROM(2)
                               ") AS minted "
                               "FROM api_keys WHERE id = $1 AND key_is_live(id) FOR KEY SHARE",
                               key, field_text(root, "id")));
        return r == 0 ? fail(&caller->fault, FAULT_UNAUTHORIZED, "the API key was revoked or has expired")
                      : r;
}

static int mint(void *userdata) {
        const Minting *minting = userdata;
        Caller *caller = minting->caller;
        KeyRequest request = *minting->request;
        auto_json json_t *parent = NULL;
        usec_t parents_end = NEVER;

        int r = lock_family(caller, &parent);
        if (r >= 0 && field(parent, "expires_at"))
                r = timestamp_parse(field_text(parent, "expires_at"), &parents_end);
        if (r < 0)
                return r;

        if (field_int(parent, "depth") >= MINT_DEPTH_MAX)
                return refuse_past_bound(
                        &caller->fault, "mint_depth",
                        FORMAT("a key that is %d mintings deep can mint no more", MINT_DEPTH_MAX));
        if (field_int(parent, "minted") >= MINTED_KEYS_MAX)
                return refuse_past_bound(
                        &caller->fault, "minted_keys",
                        FORMAT("%d minted keys are live already; revoke one", MINTED_KEYS_MAX));
        if (request.expires_at == NEVER)
                request.expires_at = MIN(wall_clock() + MINTED_KEY_LIFE, parents_end);
        if (request.expires_at > parents_end)
                return refuse_past_bound(&caller->fault, "expires_at",
                                         FORMAT("it expires at %s, and a key that it mints must end by then",
                                                field_text(parent, "expires_at")));

        request.organization = caller->principal.organization;
        return store_key(caller, &request, &caller->principal, minting->row);
}

int key_mint(Caller *caller, const KeyRequest *request, json_t **row) {
        return db_transact(caller->service->db, mint, &(Minting) { caller, request, row });
}

int minted_keys_list(Caller *caller, const PageRequest *request, PageRows *ret) {
        return page_fetch(caller, request,
                          SQL("SELECT * FROM (" SELECT_KEYS "WHERE" DESCENDS_FROM(3)
                              ") AS minted" NEWEST_FIRST,
                              request->after, request->limit + 1, caller->principal.key.text),
                          ret);
}

int minted_key_revoke(Caller *caller, const Uuid *id) {
        int r = db_exec(caller->service->db, SQL("DELETE FROM api_keys WHERE id = $1 AND" DESCENDS_FROM(2),
                                                 id->text, caller->principal.key.text));

        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such key") : MIN(r, 0);
}

static int require_ended(const Operation *operation, void *) {
        return operation_has_ended(operation) ? 0 : -ETIMEDOUT;
}

/* Returns 1 and their "ids", or 0 if none of the key's sandboxes was to be deleted by that time. */
static int find_overdue(Db *db, const Uuid *key, const Timestamp *time, json_t **row) {
        return db_row(db, row,
                      SQL("SELECT jsonb_agg(id ORDER BY id) AS ids FROM sandboxes "
                          "WHERE owner_keys @> ARRAY[$1::uuid] AND state <> 'deleted' AND delete_at <= $2 "
                          "HAVING count(*) > 0",
                          key->text, time->text));
}

/* The workers have been told of these too. This is so that the change is not acknowledged while one still
 * runs. */
static int delete_overdue(Caller *caller, const Uuid *organization, const Uuid *key) {
        Caller node = { caller->service, .principal.organization = *organization, .is_internal = true };
        Timestamp now = timestamp_format(wall_clock());
        auto_json json_t *overdue = NULL;
        Uuid group;

        int r = find_overdue(caller->service->db, key, &now, &overdue);
        if (r <= 0)
                return r;

        r = sandboxes_delete(&node, field(overdue, "ids"), &group);
        if (r >= 0)
                r = group_await(&node, &group, after(OVERDUE_DELETE_WAIT), require_ended, NULL);
        if (r < 0 || find_overdue(caller->service->db, key, &now, &overdue) != 0)
                return fail(&caller->fault, FAULT_UNAVAILABLE,
                            "the change is stored, but a sandbox whose lifetime is over is not deleted yet; "
                            "send it again");
        return 0;
}

static int load_changed_key(Caller *caller, const Uuid *id, json_t **row) {
        int r = db_row(
                caller->service->db, row,
                SQL("SELECT *, (SELECT coalesce(jsonb_agg(id ORDER BY id), '[]') FROM sandboxes "
                    " WHERE owner_keys @> ARRAY[$1::uuid] AND state <> 'deleted' AND exceeds_bounds(sandboxes, bounds)"
                    ") AS sandboxes_past_bounds FROM (" SELECT_KEYS "WHERE id = $1) AS changed",
                    id->text));

        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such key") : MIN(r, 0);
}

int key_change_bounds(Caller *caller, const Uuid *id, KeyReach reach, json_t *changes, json_t **row) {
        Db *db = caller->service->db;
        auto_bounds Bounds inherited = {};
        auto_json json_t *key = NULL;
        Uuid organization;

        int r = db_row(db, &key,
                       SQL(SELECT_KEYS "WHERE id = $1 AND user_id IS NULL AND ($3 OR" DESCENDS_FROM(2)
                                       ")",
                           id->text, caller->principal.key.text, reach == KEYS_ALL));
        if (r <= 0)
                return r < 0 ? r : fail(&caller->fault, FAULT_NOT_FOUND, "there is no such key");
        if (!field(key, "bounds"))
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "the key has no bounds, and nothing says which sandboxes are its own; "
                            "create a bounded key and revoke this one");

        r = uuid_parse(field_text(key, "organization_id"), &organization);
        if (r >= 0)
                r = bounds_of_key(caller, field_text(key, "parent_id"), &inherited);
        if (r >= 0)
                r = take_bounds(caller, &organization, &inherited, changes);
        if (r >= 0)
                r = db_exec(db, SQL("UPDATE key_bounds SET bounds = bounds || $2 WHERE key_id = $1", id->text,
                                    changes));
        if (r >= 0)
                r = egress_enforce(caller, organization.text);
        if (r >= 0)
                r = delete_overdue(caller, &organization, id);
        return r < 0 ? r : load_changed_key(caller, id, row);
}
