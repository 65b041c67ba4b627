/* expiry.c: how long each kind of row is kept, and which kits and stock templates the pool still needs. */
#include "worker/cleanup/expiry.h"

#include "lib/base/log.h"

static int expire_rows(void *userdata) {
        Db *db = ((Worker *) userdata)->db;
        auto_json json_t *lock = NULL;

        /* The rows are the whole rack's, so one worker at a time is enough. */
        int r = db_row(db, &lock, SQL("SELECT try_lock_janitor() AS taken"));
        if (r < 0 || !field_bool(lock, "taken"))
                return r;

        /* An open session stays: its command may still run, and can be reattached however old it is. A
         * deleted sandbox stays for as long as it has an activity record, which space-api prunes. */
        return db_exec(
                db,
                SQL("DELETE FROM idempotency_keys WHERE created_at < now() - interval '24 hours'; "
                    "DELETE FROM sessions WHERE expires_at < now() "
                    " AND (state <> 'open' OR target IS NOT NULL) "
                    " AND updated_at < now() - interval '1 hour'; "
                    "DELETE FROM operations WHERE completed_at < now() - interval '7 days'; "
                    "DELETE FROM builds WHERE state <> 'ready' AND updated_at < now() - interval '7 days'; "
                    "DELETE FROM build_cache WHERE used_at < now() - interval '7 days'; "
                    "DELETE FROM events WHERE created_at < now() - interval '7 days'; "
                    "DELETE FROM audit_log WHERE created_at < now() - interval '400 days'; "
                    "DELETE FROM sandboxes WHERE state = 'deleted' "
                    " AND updated_at < now() - interval '7 days' "
                    " AND NOT EXISTS (SELECT FROM activity WHERE sandbox_id = sandboxes.id AND kind <> 'loss')"));
}

/* Kits and templates of earlier releases stay for as long as something was made from them. */
static int prune_pool(Worker *worker) {
        auto_json json_t *keep = NULL;
        Fault fault = {};

        int r = db_row(
                worker->db, &keep,
                SQL("WITH used AS ("
                    " SELECT kit, template_digest FROM snapshots WHERE node_id = $1 UNION "
                    " SELECT CASE WHEN state <> 'stopped' THEN kit END, template_digest FROM sandboxes "
                    "  WHERE node_id = $1 AND state <> 'deleted' UNION "
                    " SELECT $2, digest FROM templates UNION "
                    " SELECT $2, digest FROM node_templates WHERE node_id = $1) "
                    "SELECT jsonb_agg(DISTINCT kit) FILTER (WHERE kit IS NOT NULL) AS kits, "
                    " jsonb_agg(DISTINCT template_digest) AS templates FROM used",
                    worker->node.text, worker->kit));
        return r < 0 ? r : host_call(HOSTD_METHOD("Prune"), TAKE_PTR(keep), NULL, &fault);
}

static void expire_forever(void *userdata) {
        Worker *worker = userdata;

        for (;; task_sleep(HOUR)) {
                int r = db_transact(worker->db, expire_rows, worker);
                if (r >= 0)
                        r = db_exec(worker->db, SQL("SELECT settle_changes(true)"));
                if (r >= 0)
                        r = db_exec(worker->db, SQL("SELECT prune_keys()"));
                if (r >= 0)
                        r = db_exec(worker->db, SQL("SELECT prune_credential_uses()"));
                if (r >= 0)
                        r = db_exec(worker->db, SQL("SELECT fold_tallies()"));
                if (r >= 0)
                        r = prune_pool(worker);
                if (r < 0)
                        log_errno(r, "Cannot drop what has expired");
        }
}

int expiry_start(Worker *worker) {
        return task_spawn(expire_forever, worker, NULL);
}
