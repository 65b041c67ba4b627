/* expiry.c: see expiry.h. */
#include "worker/cleanup/expiry.h"

#include "lib/base/log.h"

static int expire_rows(void *userdata) {
        Db *db = ((Worker *) userdata)->db;
        auto_json json_t *lock = NULL;

        /* The rows are the whole rack's, so one worker at a time is enough. */
        int r = db_row(db, &lock, SQL("SELECT pg_try_advisory_xact_lock(0, 1) AS taken"));
        if (r < 0 || !field_bool(lock, "taken"))
                return r;

        /* An open session stays: its command may still run, and can be reattached however old it is. */
        return db_exec(
                db,
                SQL("DELETE FROM idempotency_keys WHERE created_at < now() - interval '24 hours'; "
                    "DELETE FROM sessions WHERE expires_at < now() AND (state <> 'open' OR target IS NOT NULL) "
                    " AND updated_at < now() - interval '1 hour'; "
                    "DELETE FROM operations WHERE completed_at < now() - interval '7 days'; "
                    "DELETE FROM builds WHERE state <> 'ready' AND updated_at < now() - interval '7 days'; "
                    "DELETE FROM build_cache WHERE used_at < now() - interval '7 days'; "
                    "DELETE FROM events WHERE created_at < now() - interval '7 days'; "
                    "DELETE FROM audit_log WHERE created_at < now() - interval '400 days'; "
                    "DELETE FROM sandboxes WHERE state = 'deleted' "
                    " AND updated_at < now() - interval '7 days'"));
}

/* Kits and templates that earlier releases shipped stay for as long as something was made from them. */
static int prune_pool(Worker *worker) {
        auto_json json_t *keep = NULL;
        Fault fault = {};

        int r = db_row(
                worker->db, &keep,
                SQL("WITH used AS ("
                    " SELECT kit, template_digest FROM snapshots WHERE node_id = $1 UNION "
                    " SELECT CASE WHEN state <> 'stopped' THEN kit END, template_digest FROM sandboxes "
                    "  WHERE node_id = $1 AND state <> 'deleted' UNION "
                    " SELECT $2, digest FROM templates UNION SELECT $2, digest FROM node_templates WHERE node_id = $1) "
                    "SELECT jsonb_agg(DISTINCT kit) AS kits, jsonb_agg(DISTINCT template_digest) AS templates "
                    "FROM used",
                    worker->node.text, worker->kit));
        return r < 0 ? r : host_call(HOSTD_METHOD("Prune"), TAKE_PTR(keep), NULL, &fault);
}

/* These daemons start at their first call, and a reboot may have left them work. */
static int start_others(Worker *worker) {
        auto_json json_t *row = NULL;

        int r = db_row(
                worker->db, &row,
                SQL("SELECT EXISTS (SELECT FROM builds WHERE state = 'building' AND recipe IS NOT NULL AND coalesce(node_id = $1, true)) AS builds, "
                    " EXISTS (SELECT id FROM webhooks) AS webhooks",
                    worker->node.text));
        if (field_bool(row, "builds"))
                (void) ipc_call(BUILDER_ADDRESS, BUILDER_METHOD("Poke"), json_object(), after(MINUTE), NULL,
                                &(Fault) {});
        if (field_bool(row, "webhooks"))
                (void) ipc_call(WEBHOOKS_ADDRESS, WEBHOOKS_METHOD("Poke"), json_object(), after(MINUTE), NULL,
                                &(Fault) {});
        return r;
}

static void sweep_forever(void *userdata) {
        Worker *worker = userdata;

        for (;; task_sleep(HOUR)) {
                int r = db_transact(worker->db, expire_rows, worker);
                if (r >= 0)
                        r = db_exec(worker->db, SQL("SELECT settle_changes(true)"));
                if (r >= 0)
                        r = prune_pool(worker);
                if (r < 0)
                        log_errno(r, "Cannot drop what has expired");
        }
}

int janitor_start(Worker *worker) {
        worker->helpers = (Chore) { worker, start_others, "Cannot look for builds and webhooks",
                                    .retry_delay = MINUTE };

        int r = chore_start(&worker->helpers);
        return r < 0 ? r : task_spawn(sweep_forever, worker, NULL);
}
