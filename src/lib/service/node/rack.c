/* rack.c: reads and changes the single row of the table "rack". */
#include "lib/service/node/rack.h"

#include "lib/base/file.h"
#include "lib/egress/sealed.h"
#include "lib/pki/pair.h"
#include "lib/rack/rack.h"
#include "lib/service/node/rack_nodes.h"

#define STORE_TIMEOUT (2 * MINUTE)
#define BACKUP_INTERVAL_MIN (10 * MINUTE)
#define BACKUPS_KEPT 7

int rack_require(Caller *caller) {
        if (!rack_own_node())
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "this node is in no rack; 'spacectl rack init' founds one");
        return 0;
}

static int load_rack(Caller *caller, json_t **row) {
        int r = rack_require(caller);
        if (r < 0)
                return r;

        return db_row(
                caller->service->db, row,
                SQL("SELECT primary_node, standby_node, "
                    " CASE WHEN standby_node IS NOT NULL THEN standby_state() END AS standby_state, "
                    " CASE WHEN primary_node IS NULL THEN database_hosts END AS hosts, "
                    " store - 'ca' - 'sealed_session_token' AS store, scrub_problem, "
                    " backups, backed_up_at, backup_key, backup_problem, kept_backups(), "
                    " (SELECT count(*) FROM parcels "
                    "  WHERE state <> 'ready' AND state = 'damaged') AS damaged_parcels, "
                    " (SELECT count(*) FROM parcels WHERE check_at <= now() + interval '6 hours' "
                    "  AND state NOT IN ('uploading', 'doomed')) AS parcels_to_scrub, "
                    " (SELECT coalesce(sum(bytes), 0)::bigint FROM parcels "
                    "  WHERE state <> 'ready' AND state IN ('kept', 'lost')) AS bytes_for_backups, "
                    " (SELECT coalesce(sum(bytes), 0)::bigint FROM parcels WHERE state = 'ready') AS bytes "
                    "FROM rack"));
}

int rack_describe(Caller *caller, json_t **ret) {
        auto_json json_t *row = NULL, *nodes = NULL;
        auto_buffer Buffer ca = {};

        int r = load_rack(caller, &row);
        if (r >= 0)
                r = rack_nodes_list(caller, &nodes);
        if (r >= 0)
                r = file_load(RACK_CA_CERTIFICATE, MIB, &ca);
        if (r < 0)
                return r;

        *ret = json_pack("{ss sO}", "ca", buffer_data(&ca), "nodes", nodes);
        json_object_update(*ret, row);
        return *ret ? 0 : -ENOMEM;
}

static int check_ca(const json_t *object, Fault *fault) {
        const char *ca = field_text(object, "ca");

        if (ca && certificates_parse(ca, NULL) <= 0)
                return fail_field(fault, FAULT_INVALID, "ca", "ca must be certificates in PEM");
        return 0;
}

static int seal_field(Caller *caller, SecretKind kind, json_t *object, const char *name) {
        Sealer sealer;

        int r = sealer_load(caller->service->db, &sealer, &caller->fault);
        return r < 0 ? r : field_seal(&sealer, kind, OWNED_BY_OPERATOR, object, name);
}

static int check_login(const json_t *store, Fault *fault) {
        if (field(store, "access_key") && !field(store, "secret_key"))
                return fail_field(fault, FAULT_SHAPE, "secret_key",
                                  "secret_key is required with an access_key");
        if (!field(store, "access_key") && (field(store, "secret_key") || field(store, "session_token")))
                return fail_field(fault, FAULT_SHAPE, "access_key",
                                  "access_key is required with a secret_key or a session_token");
        return 0;
}

/* The newest upload, if there is one, stands for all of them. space-store also completes the url and the
 * region, since it has the node's AWS settings. */
static int test_object_store(Caller *caller, json_t *store) {
        auto_json json_t *state = NULL;
        auto_reply IpcReply reply = {};
        Fault *fault = &caller->fault;

        int r = db_row(caller->service->db, &state,
                       SQL("SELECT store AS using, (SELECT jsonb_build_object('id', id) FROM parcels "
                           " WHERE state = 'ready' ORDER BY id DESC LIMIT 1) AS parcel FROM rack"));
        if (r < 0)
                return r;

        r = ipc_call_once(STORE_ADDRESS, STORE_METHOD("Check"),
                          json_merge(json_pack("{sO}", "store", store), json_pick(state, "using", "parcel")),
                          after(STORE_TIMEOUT), &reply, fault);
        if (r < 0)
                return fail(fault, FAULT_PRECONDITION, "that store cannot be used: %s", fault->message);
        return json_object_update(store, reply.body) < 0 ? -ENOMEM : 0;
}

/* The token stays in the column "store", so that it goes when an earlier release sets another login. */
static int seal_session_token(json_t *store, Fault *fault) {
        Sealer sealer;

        int r = sealer_load_key(&sealer, fault);
        return r < 0 ? r : field_seal(&sealer, SECRET_STORE, OWNED_BY_OPERATOR, store, "session_token");
}

int rack_set_object_store(Caller *caller, const json_t *settings) {
        auto_json json_t *store = json_deep_copy(settings);

        int r = store ? rack_require(caller) : -ENOMEM;
        if (r >= 0)
                r = check_login(store, &caller->fault);
        if (r >= 0)
                r = check_ca(store, &caller->fault);
        if (r >= 0)
                r = test_object_store(caller, store);
        if (r >= 0)
                r = seal_field(caller, SECRET_STORE, store, "secret_key");
        if (r >= 0)
                r = seal_session_token(store, &caller->fault);
        if (r < 0)
                return r;

        return db_exec(
                caller->service->db,
                SQL("UPDATE rack SET store = $1::jsonb - 'secret_key' - 'sealed_secret_key', "
                    " store_secret = $1->>'secret_key', sealed_store_secret = $1->>'sealed_secret_key'",
                    store));
}

int rack_schedule_backups(Caller *caller, const BackupSchedule *schedule) {
        auto_json json_t *row = NULL, *secret = json_pack("{ss}", "passphrase", schedule->passphrase);
        Fault *fault = &caller->fault;

        if (schedule->interval < BACKUP_INTERVAL_MIN)
                return fail_field(fault, FAULT_INVALID, "interval",
                                  "interval must be a duration such as 6h, of at least 10m");

        int r = secret ? load_rack(caller, &row) : -ENOMEM;
        if (r < 0)
                return r;
        if (!field(row, "store"))
                return fail(fault, FAULT_PRECONDITION, "the rack has no store");
        if (!field(row, "primary_node"))
                return fail(fault, FAULT_PRECONDITION,
                            "the rack's database is your own, and so are its backups");

        r = seal_field(caller, SECRET_PASSPHRASE, secret, "passphrase");
        if (r < 0)
                return r;

        return db_exec(
                caller->service->db,
                SQL("UPDATE rack SET "
                    " backups = jsonb_build_object('interval_seconds', $1::bigint, 'keep', $2::bigint), "
                    " backup_passphrase = $3, sealed_backup_passphrase = $4",
                    schedule->interval / SEC, schedule->keep > 0 ? schedule->keep : BACKUPS_KEPT,
                    field_text(secret, "passphrase"), field_text(secret, "sealed_passphrase")));
}

int rack_cancel_backups(Caller *caller) {
        int r = rack_require(caller);

        return r < 0 ? r
                     : db_exec(caller->service->db, SQL("UPDATE rack SET backups = NULL, "
                                                        " backup_passphrase = NULL, "
                                                        " sealed_backup_passphrase = NULL"));
}

int rack_scrub_store(Caller *caller) {
        auto_json json_t *row = NULL;

        int r = load_rack(caller, &row);
        if (r < 0)
                return r;
        if (!field(row, "store"))
                return fail(&caller->fault, FAULT_PRECONDITION, "the rack has no store");

        return db_exec(caller->service->db, SQL("UPDATE parcels SET check_at = now() WHERE check_at > now(); "
                                                "UPDATE backups SET check_at = now(); "
                                                "NOTIFY rack_changed"));
}

int rack_place_database_job(Caller *caller, const json_t *parameters, Uuid *ret_node) {
        auto_json json_t *row = NULL;

        int r = load_rack(caller, &row);
        if (r >= 0)
                r = check_ca(parameters, &caller->fault);
        if (r < 0)
                return r;
        if (!field(row, "primary_node"))
                return 0;

        r = uuid_parse(field_text(row, "primary_node"), ret_node);
        return r < 0 ? r : 1;
}

int rack_count_join(Caller *caller) {
        if (!rack_own_node())
                return fail(&caller->fault, FAULT_UNAUTHORIZED,
                            "the join token is unknown, has expired, or is used up");
        return rate_require("joining", (Rate) { SEC / 10, 200 }, "too many nodes are joining at once",
                            &caller->fault);
}
