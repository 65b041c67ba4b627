/* backup.c: a rack's backups. Each is a backup of the database's node without its pool, uploaded as one
 * object. Their names are reused in turn, so that no object ever has to be listed.
 * src/schema/rack/backups.sql chooses the names, and keeps the parcels that each backup refers to. */
#include "upgrade/backup.h"

#include <sys/stat.h>

#include "admin/rack/rack.h"
#include "lib/egress/seal.h"
#include "lib/node/job.h"

#define STORE_PROGRAM "/usr/lib/space/space-store"

/* Uploads the archive as that object, or with -EBADF deletes the object. Root does not talk to the store. */
static int send_request(const json_t *rack, const char *key, int archive, Fault *fault) {
        auto_json json_t *store = json_merge(json_copy(field(rack, "store")),
                                             json_pack("{sO*}", "secret_key", field(rack, "store_secret")));
        auto_free char *settings = json_dumps(store, JSON_COMPACT);

        if (!settings)
                return -ENOMEM;
        return program_run(&(Program) { .argv = ARGV(STORE_PROGRAM, archive < 0 ? "delete" : "put", key),
                                        .secret = settings,
                                        .in = MAX(archive, 0),
                                        .uid = FETCH_ID },
                           fault);
}

/* A clear value beside a sealed one was entered after a rollback, and so is the newer of the two. */
static int open_secret(json_t *rack, SecretKind kind, const char *name, Fault *fault) {
        return field(rack, name)
                       ? 0
                       : fault_explain(fault, field_open_as_root(kind, OWNED_BY_OPERATOR, rack, name),
                                       "open the rack's secrets");
}

/* After the number of backups to keep has been lowered, some objects are no longer written in turn. */
static int delete_surplus(const json_t *rack, Fault *fault) {
        auto_json json_t *surplus = NULL;

        int r = run_sql(SERVER_RACK, "SELECT jsonb_agg(surplus_backups) FROM surplus_backups", NULL, &surplus,
                        fault);
        for_each_item(backup, surplus) {
                if (r >= 0)
                        r = send_request(rack, field_text(backup, "key"), -EBADF, fault);
                if (r >= 0)
                        r = run_sql(
                                SERVER_RACK,
                                "DELETE FROM backups WHERE number = (:'arguments'::jsonb->>'number')::bigint",
                                json_incref(backup), NULL, fault);
        }
        return r;
}

static int make_backup(const json_t *rack, Fault *fault) {
        auto_fd int archive = checked(open(POOL, O_TMPFILE | O_RDWR | O_CLOEXEC, 0644));
        auto_json json_t *key = NULL;

        int r = archive < 0 ? archive
                            : run_sql(SERVER_RACK, "SELECT to_jsonb(begin_backup())", NULL, &key, fault);
        if (r < 0)
                return r;
        if (!json_is_string(key))
                return fail(fault, FAULT_PRECONDITION, "the rack has no backups set up");

        r = backup_capture(false, fault);
        (void) run_sql(SERVER_RACK, r < 0 ? "SELECT note_capture(false)" : "SELECT note_capture(true)", NULL,
                       NULL, &(Fault) {});
        if (r >= 0)
                r = backup_send(archive, field_text(rack, "backup_passphrase"), fault);
        if (r >= 0)
                r = send_request(rack, json_string_value(key), archive, fault);
        return r < 0 ? r : run_sql(SERVER_RACK, "SELECT finish_backup()", NULL, NULL, fault);
}

static int back_up(json_t *rack, Fault *fault) {
        int r = open_secret(rack, SECRET_STORE, "store_secret", fault);
        if (r >= 0)
                r = open_secret(field(rack, "store"), SECRET_STORE, "session_token", fault);
        if (r >= 0)
                r = open_secret(rack, SECRET_PASSPHRASE, "backup_passphrase", fault);
        if (r >= 0)
                r = make_backup(rack, fault);
        if (r >= 0)
                r = delete_surplus(rack, fault);
        if (r >= 0)
                return 0;

        fault_ensure(fault, r);
        (void) run_sql(SERVER_RACK, "UPDATE rack SET backup_problem = :'arguments'::jsonb->>0",
                       json_pack("[s]", fault->message), NULL, &(Fault) {});
        return r;
}

static int then_back_up(Admin *admin, Fault *fault) {
        return back_up(admin->before, fault);
}

int method_back_up_rack(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault) {
        Admin *admin = userdata;

        int r = admin_job_prepare(admin, parameters, NULL, fault);
        if (r >= 0)
                r = rack_load(&admin->before, fault);
        if (r >= 0 && (!field_bool(admin->before, "is_primary") || !field(admin->before, "backups")))
                return fail(fault, FAULT_PRECONDITION,
                            field(admin->before, "backups") ? "this node does not have the rack's database"
                                                            : "the rack has no backups set up");
        return r < 0 ? r : admin_job_answer(admin, "backup", then_back_up, reply);
}

int rack_back_up_if_due(Fault *fault) {
        auto_json json_t *rack = NULL;
        usec_t last = 0;

        int r = rack_load(&rack, fault);
        (void) timestamp_parse(field_text(rack, "backed_up_at"), &last);
        if (r < 0 || !field_bool(rack, "is_primary") || !field(rack, "backups") ||
            wall_clock() < last + field_int(field(rack, "backups"), "interval_seconds") * SEC)
                return r;

        auto_fd int lock = node_lock(fault);
        return lock < 0 ? lock : back_up(rack, fault);
}
