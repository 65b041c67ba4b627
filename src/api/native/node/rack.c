/* rack.c: the routes of a rack as a whole. space-admin does what touches a node's own files. */
#include "lib/rack/rack.h"
#include "api/native/handlers.h"
#include "api/native/node/appliance.h"
#include "api/router/audit.h"
#include "lib/base/file.h"
#include "lib/egress/sealed.h"
#include "lib/pki/pair.h"

#define STORE_TIMEOUT (2 * MINUTE)
#define BACKUPS_KEPT 7

int rack_require(Call *call) {
        return rack_own_node() ? 0
                               : fail(&call->caller.fault, FAULT_PRECONDITION,
                                      "this node is in no rack; 'spacectl rack init' founds one");
}

static int load_rack(Call *call, json_t **row) {
        int r = rack_require(call);

        return r < 0 ? r
                     : db_row(call->caller.service->db, row,
                              SQL("SELECT primary_node, standby_node, CASE WHEN standby_node IS NOT NULL THEN standby_state() END AS standby_state, "
                                  " CASE WHEN primary_node IS NULL THEN database_hosts END AS hosts, store - 'ca' AS store, backups, backed_up_at, backup_key, backup_problem, "
                                  " (SELECT coalesce(sum(bytes), 0)::bigint FROM parcels WHERE state = 'ready') AS bytes FROM rack"));
}

static json_t *render_backups(const json_t *row) {
        const json_t *backups = field(row, "backups");

        return !backups ? json_null()
                        : json_pack("{so sO sO? sO? sO?}", "interval",
                                    json_sprintf("%llds", (long long) field_int(backups, "interval_seconds")),
                                    "keep", field(backups, "keep"), "last_at", field(row, "backed_up_at"),
                                    "last_key", field(row, "backup_key"), "problem",
                                    field(row, "backup_problem"));
}

int handle_get_rack(Call *call) {
        auto_json json_t *row = NULL, *nodes = NULL;
        auto_buffer Buffer ca = {};

        int r = load_rack(call, &row);
        if (r >= 0)
                r = rack_list_nodes(call, NULL, &nodes);
        if (r >= 0)
                r = file_load(RACK_CA_CERTIFICATE, MIB, &ca);
        if (r < 0)
                return r;

        json_object_set(field(row, "store"), "bytes", field(row, "bytes"));
        return call_reply(call,
                          json_pack("{ss so sO? so ss sO}", "answered_by", rack_own_node(), "database",
                                    json_pick(row, "primary_node", "standby_node", "standby_state", "hosts"),
                                    "store", field(row, "store"), "backups", render_backups(row), "ca",
                                    buffer_data(&ca), "nodes", nodes));
}

static int check_ca(Call *call) {
        const char *ca = field_text(call->body, "ca");

        return ca && certificates_parse(ca, NULL) <= 0 ? fail_field(&call->caller.fault, FAULT_INVALID, "ca",
                                                                    "ca must be certificates in PEM")
                                                       : 0;
}

static int seal_for_rack(Call *call, SecretKind kind, json_t *object, const char *name) {
        Sealer sealer;

        int r = sealer_load(call->caller.service->db, &sealer, &call->caller.fault);
        return r < 0 ? r : field_seal(&sealer, kind, OWNED_BY_OPERATOR, object, name);
}

int handle_put_store(Call *call) {
        auto_json json_t *store = json_merge(json_pack("{ss}", "region", "us-east-1"), json_copy(call->body)),
                         *parcel = NULL;
        Fault *fault = &call->caller.fault;
        auto_reply IpcReply reply = {};

        int r = rack_require(call);
        if (r >= 0)
                r = check_ca(call);
        if (r >= 0)
                r = db_row(call->caller.service->db, &parcel,
                           SQL("SELECT id FROM parcels WHERE state = 'ready' ORDER BY id DESC LIMIT 1"));
        if (r < 0)
                return r;
        if (ipc_call_once(STORE_ADDRESS, STORE_METHOD("Check"),
                          json_pack("{sO sO*}", "store", store, "parcel", parcel), after(STORE_TIMEOUT),
                          &reply, fault) < 0)
                return fail(fault, FAULT_PRECONDITION, "that store cannot be used: %s", fault->message);

        r = seal_for_rack(call, SECRET_STORE, store, "secret_key");
        if (r >= 0)
                r = db_exec(
                        call->caller.service->db,
                        SQL("UPDATE rack SET store = $1::jsonb - 'secret_key' - 'sealed_secret_key', "
                            " store_secret = $1->>'secret_key', sealed_store_secret = $1->>'sealed_secret_key'",
                            store));
        return r < 0 ? r : handle_get_rack(call);
}

int handle_put_backups(Call *call) {
        Fault *fault = &call->caller.fault;
        auto_json json_t *row = NULL;
        usec_t interval;

        if (duration_parse(field_text(call->body, "interval"), &interval) < 0 || interval < 10 * MINUTE)
                return fail_field(fault, FAULT_INVALID, "interval",
                                  "interval must be a duration such as 6h, of at least 10m");

        int r = load_rack(call, &row);
        if (r >= 0 && (!field(row, "store") || !field(row, "primary_node")))
                return fail(fault, FAULT_PRECONDITION,
                            field(row, "store") ? "the rack's database is your own, and so are its backups"
                                                : "the rack has no store");
        if (r >= 0)
                r = seal_for_rack(call, SECRET_PASSPHRASE, call->body, "passphrase");
        if (r >= 0)
                r = db_exec(
                        call->caller.service->db,
                        SQL("UPDATE rack SET backups = jsonb_build_object('interval_seconds', $1::bigint, 'keep', $2::bigint), "
                            " backup_passphrase = $3, sealed_backup_passphrase = $4",
                            interval / SEC, field_int_or(call->body, "keep", BACKUPS_KEPT),
                            field_text(call->body, "passphrase"),
                            field_text(call->body, "sealed_passphrase")));
        return r < 0 ? r : handle_get_rack(call);
}

int handle_delete_backups(Call *call) {
        int r = rack_require(call);

        if (r >= 0)
                r = db_exec(
                        call->caller.service->db,
                        SQL("UPDATE rack SET backups = NULL, backup_passphrase = NULL, sealed_backup_passphrase = NULL"));
        return r < 0 ? r : handle_get_rack(call);
}

/* A job for the node that has the database, whichever is asked. */
int handle_database_job(Call *call) {
        auto_json json_t *row = NULL;
        auto_reply IpcReply reply = {};

        int r = load_rack(call, &row);
        if (r >= 0)
                r = check_ca(call);
        if (r >= 0 && !field(row, "primary_node"))
                return fail(&call->caller.fault, FAULT_PRECONDITION, "the rack's database is your own");
        if (r >= 0)
                r = call_admin_of(call, field_text(row, "primary_node"),
                                  call->body ? json_incref(call->body) : json_object(), &reply);
        return r < 0 ? r : call_reply(call, TAKE_PTR(reply.body));
}

/* The caller is a node with a join token, and the answer holds the rack's keys. */
int handle_admit_node(Call *call) {
        auto_reply IpcReply reply = {};

        if (!call->listener->is_tls)
                return fail(&call->caller.fault, FAULT_FORBIDDEN, "a node joins over TLS");
        if (!rack_own_node())
                return fail(&call->caller.fault, FAULT_UNAUTHORIZED,
                            "the join token is unknown, has expired, or is used up");

        int r = rate_require("joining", (Rate) { SEC / 10, 200 }, "too many nodes are joining at once",
                             &call->caller.fault);
        if (r >= 0)
                r = call_admin_of(call, NULL, json_incref(call->body), &reply);
        if (r < 0)
                return r;

        text_set(call->caller.principal.key_name, "a join token");
        r = audit_begin(&call->trace, &call->caller, "admitNode", call->body);
        return r < 0 ? r : call_reply(call, TAKE_PTR(reply.body));
}

/* If the database is away the key is still unchecked, and space-admin looks it up in the standby. */
int handle_promote(Call *call) {
        const char *key = http_bearer_token(call->http);
        Digest hash = sha256_hex(key, strlen(key));
        bool has_database = call->caller.principal.is_admin;
        auto_reply IpcReply reply = {};

        int r = call_admin(call, json_pack("{ss sb}", "key_hash", hash.text, "has_database", has_database),
                           &reply);
        if (r < 0)
                return r;
        if (!has_database) {
                text_set(call->caller.principal.key_name, "%s", field_text_or(reply.body, "key_name", ""));
                (void) audit_begin(&call->trace, &call->caller, "promoteStandby", call->body);
        }
        return call_reply(call, json_pick(reply.body, "last_commit_at"));
}
