/* parcel.c: what uploads, downloads and removals of parcels share. parcel.h explains the whole path. */
#include "worker/rack/parcel.h"

#include "lib/egress/sealed.h"

#define TRANSFER_TIMEOUT (6 * HOUR)

bool pool_has(const char *name) {
        return host_call(HOSTD_METHOD("Find"), json_pack("{ss}", "name", name), NULL, &(Fault) {}) >= 0;
}

int parcel_is_stored(Worker *worker, const char *name) {
        /* Taking the lock waits out a doom_unused_parcels() that may not have seen the caller's new row. */
        int r = db_exec(worker->db, SQL("SELECT lock_parcels()"));
        if (r < 0)
                return r;

        return db_exec(worker->db, SQL("SELECT FROM parcels WHERE name = $1 AND state = 'ready'", name));
}

int store_call(Worker *worker, const char *method, json_t *parameters, IpcReply *reply, Fault *fault) {
        auto_json json_t *row = NULL, *owned = parameters;

        /* If the rack has both a clear secret and a sealed one, the clear one was entered while the node was
         * rolled back to a release that does not seal, and so is the newer. */
        int r = db_row(worker->db, &row,
                       SQL("SELECT store || CASE WHEN store_secret IS NULL "
                           " THEN jsonb_build_object('sealed_secret_key', sealed_store_secret) "
                           " ELSE jsonb_build_object('secret_key', store_secret) END AS store "
                           "FROM rack WHERE store IS NOT NULL"));
        if (r == 0)
                return fail(fault, FAULT_PRECONDITION, "the rack has no store");
        if (r >= 0)
                r = field_open(SECRET_STORE, OWNED_BY_OPERATOR, field(row, "store"), "secret_key", fault);
        if (r >= 0)
                r = field_open(SECRET_STORE, OWNED_BY_OPERATOR, field(row, "store"), "session_token", fault);
        if (r < 0)
                return r;

        return ipc_call(STORE_ADDRESS, method, json_merge(TAKE_PTR(owned), json_pick(row, "store")),
                        after(TRANSFER_TIMEOUT), reply, fault);
}

int parcel_call_store(Worker *worker, const char *method, const json_t *parcel, IpcReply *reply,
                      Fault *fault) {
        auto_json json_t *opened = json_copy((json_t *) parcel);

        int r = field_open(SECRET_STORE, field_text(parcel, "id"), opened, "key", fault);
        return r < 0 ? r : store_call(worker, method, json_pack("{sO}", "parcel", opened), reply, fault);
}

typedef struct Completion {
        Db *db;
        const char *id, *name;
        const json_t *outcome;
} Completion;

static int mark_ready(void *userdata) {
        const Completion *completion = userdata;
        Db *db = completion->db;

        int r = db_queue(db, SQL("SELECT lock_parcels()"));
        if (r >= 0)
                r = db_queue(db, SQL("UPDATE parcels SET state = 'doomed' "
                                     "WHERE name = $1 AND id <> $2 AND state = 'damaged' "
                                     "RETURNING pg_notify('garbage', '')",
                                     completion->name, completion->id));
        if (r < 0)
                return r;

        /* If another node has uploaded the same name first, that parcel stays and this one goes. */
        return db_exec(db, SQL("UPDATE parcels SET parts = coalesce($3::jsonb->'parts', parts), "
                               " bytes = coalesce(($3->>'bytes')::bigint, bytes), "
                               " state = CASE WHEN EXISTS ("
                               "  SELECT FROM parcels WHERE name = $1 AND id <> $2 AND state = 'ready'"
                               " ) THEN 'doomed' ELSE 'ready' END "
                               "WHERE id = $2 AND state IN ('uploading', 'ready', 'damaged')",
                               completion->name, completion->id, completion->outcome));
}

int parcel_mark_ready(Worker *worker, const json_t *parcel, const json_t *outcome) {
        Completion completion = { worker->db, field_text(parcel, "id"), field_text(parcel, "name"), outcome };

        return db_transact(worker->db, mark_ready, &completion);
}

int holding_record(Worker *worker, const char *name) {
        if (!snapshot_id_in(name))
                return 0;

        return db_exec(worker->db,
                       SQL("INSERT INTO holdings VALUES ($1, 'snapshots', $2) ON CONFLICT DO NOTHING",
                           worker->node.text, snapshot_id_in(name)));
}
