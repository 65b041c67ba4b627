/* suspension.c: the checks before an organization is shut out, and the wait until that has taken effect. */
#include "lib/service/account/suspension.h"

#include <inttypes.h>

#include "lib/service/access/credential_set.h"
#include "lib/service/account/keys.h"
#include "lib/service/account/organizations.h"

#define FREEZE_TIMEOUT (45 * SEC)
#define POLL_INTERVAL (200 * MSEC)

typedef struct Change {
        Caller *caller;
        const char *id;
        bool may_erase;
} Change;

static int lock_organization(const Change *change, json_t **row) {
        int r = db_row(
                change->caller->service->db, row,
                SQL("SELECT name, deleting_since FROM organizations WHERE id = $1 FOR UPDATE", change->id));
        if (r == 0)
                return fail(&change->caller->fault, FAULT_NOT_FOUND, "there is no such organization");
        return MIN(r, 0);
}

/* The operator must keep a way in, both through the API and from a root shell. */
static int shut_out(void *userdata) {
        const Change *change = userdata;
        Caller *caller = change->caller;
        Db *db = caller->service->db;
        auto_json json_t *row = NULL;

        if (streq(change->id, organization_of(caller)))
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "that is your own organization; use an admin key of another");

        int r = admin_keys_lock(db);
        if (r >= 0)
                r = lock_organization(change, &row);
        if (r < 0)
                return r;
        if (field_is(row, "name", RECOVERY_ORGANIZATION))
                return fail(
                        &caller->fault, FAULT_PRECONDITION,
                        "'space-setup admin-key' makes its keys in the organization \"%s\"; rename it first",
                        RECOVERY_ORGANIZATION);

        r = db_exec(db,
                    SQL("UPDATE organizations SET suspended_at = coalesce(suspended_at, now()) WHERE id = $1",
                        change->id));
        if (r >= 0)
                r = admin_key_remains(db);
        if (r == 0)
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "it has the last admin key with no scopes and no expiry; create one in another "
                            "organization first");
        return r;
}

/* Returns the number of sandboxes that are not frozen yet. The round is done here too, so that the count does
 * not depend on a worker of this release having heard of the suspension. */
static int count_unfrozen(Db *db, const char *id) {
        auto_json json_t *row = NULL;

        int r = db_exec(db, SQL("SELECT wind_down_organization($1)", id));
        if (r >= 0)
                r = db_row(db, &row, SQL("SELECT count_unfrozen($1) AS count", id));
        return r < 0 ? r : (int) field_int(row, "count");
}

int organization_suspend(Caller *caller, const Uuid *id) {
        Db *db = caller->service->db;

        int r = db_transact(db, shut_out, &(Change) { caller, .id = id->text });
        if (r < 0)
                return r;

        usec_t requests_end = after(REVOCATION_DELAY_MAX), deadline = after(FREEZE_TIMEOUT);
        while ((r = count_unfrozen(db, id->text)) > 0 && monotonic() < deadline)
                task_sleep(POLL_INTERVAL);
        if (r > 0)
                return fail(&caller->fault, FAULT_UNAVAILABLE,
                            "the organization is suspended, but %d of its sandboxes may still run, as on "
                            "a node that is lost; they are suspended as soon as possible, and another call "
                            "waits for that",
                            r);

        if (r >= 0 && monotonic() < requests_end)
                task_sleep(requests_end - monotonic());
        return r;
}

static int let_in(void *userdata) {
        const Change *change = userdata;
        auto_json json_t *row = NULL;

        int r = lock_organization(change, &row);
        if (r < 0)
                return r;
        if (field(row, "deleting_since"))
                return fail(&change->caller->fault, FAULT_CONFLICT, "the organization is being deleted");

        return db_exec(change->caller->service->db,
                       SQL("UPDATE organizations SET suspended_at = NULL WHERE id = $1", change->id));
}

int organization_resume(Caller *caller, const Uuid *id) {
        int r = db_transact(caller->service->db, let_in, &(Change) { caller, .id = id->text });

        return MIN(r, 0);
}

static int require_empty(const Change *change) {
        auto_json json_t *row = NULL;

        int r = db_row(
                change->caller->service->db, &row,
                SQL("SELECT "
                    " (SELECT count(*) FROM sandboxes "
                    "  WHERE organization_id = $1 AND state <> 'deleted' AND is_visible(api)) AS sandboxes, "
                    " (SELECT count(*) FROM volumes "
                    "  WHERE organization_id = $1 AND deleted_at IS NULL) AS volumes, "
                    " (SELECT count(*) FROM custom_templates WHERE organization_id = $1) AS templates "
                    "FROM organizations WHERE id = $1 AND deleting_since IS NULL",
                    change->id));

        int64_t sandboxes = field_int(row, "sandboxes"), volumes = field_int(row, "volumes"),
                templates = field_int(row, "templates");
        if (sandboxes + volumes + templates > 0)
                return fail(&change->caller->fault, FAULT_CONFLICT,
                            "the organization has %" PRId64 " sandboxes, %" PRId64 " volumes and %" PRId64
                            " templates; delete it with erase to destroy them",
                            sandboxes, volumes, templates);
        return r;
}

static int mark_for_deletion(void *userdata) {
        const Change *change = userdata;
        Db *db = change->caller->service->db;

        int r = shut_out(userdata);
        if (r >= 0 && !change->may_erase)
                r = require_empty(change);
        if (r < 0)
                return r;

        return db_exec(db, SQL("UPDATE organizations SET deleting_since = coalesce(deleting_since, now()) "
                               "WHERE id = $1",
                               change->id));
}

int organization_begin_deletion(Caller *caller, const Uuid *id, bool may_erase) {
        int r = db_transact(caller->service->db, mark_for_deletion,
                            &(Change) { caller, id->text, may_erase });

        return MIN(r, 0);
}
