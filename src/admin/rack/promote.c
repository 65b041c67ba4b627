/* promote.c: makes this node's standby the rack's database, if it has every commit that was acknowledged. */
#include "admin/rack/rack.h"

#define WITNESS_TIMEOUT (10 * SEC)

/* The primary may be gone, so the standby itself is asked whether the key is an admin's. A node that is
 * fenced is not waited for as a witness. */
static const char inquiry[] =
        "SELECT jsonb_build_object('node', given->>'node', 'is_in_recovery', pg_is_in_recovery(), "
        " 'is_standby', pg_is_in_recovery() OR standby_node = (given->>'node')::uuid, "
        " 'last_commit_at', to_char(pg_last_xact_replay_timestamp() AT TIME ZONE 'UTC', "
        "  'YYYY-MM-DD\"T\"HH24:MI:SS.US\"Z\"'), "
        " 'wal_position', (greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn()) - '0/0')::bigint, "
        " 'witnesses', (SELECT jsonb_agg(jsonb_build_object('id', id, 'is_needed', "
        "   fenced_at IS NULL AND id <> primary_node)) FROM nodes WHERE removed_at IS NULL), "
        " 'key_name', (SELECT name FROM api_keys "
        "  WHERE key_hash IN (given->>'key_hash', 'limited:' || (given->>'key_hash')) AND role = 'admin' "
        "  AND coalesce(expires_at > now(), true) AND coalesce(scopes ? 'admin:write', true))) "
        "FROM rack, CAST(:'arguments' AS jsonb) AS given";

/* synchronous_standby_names was copied from the old server. It is reset, since there is no standby to wait
 * for now. */
static const char promotion[] =
        "SELECT FROM pg_promote(true, 3600) WHERE pg_is_in_recovery();"
        "ALTER SYSTEM RESET synchronous_standby_names;\n"
        "SELECT FROM pg_reload_conf();\n"
        "SET synchronous_commit = local;\n"
        "UPDATE rack SET epoch = next_epoch(epoch), primary_node = (:'arguments'::jsonb->>'node')::uuid, "
        " standby_node = NULL;";

static int refuse(const json_t *own, const char *reason, Fault *fault) {
        return fail(fault, FAULT_PRECONDITION,
                    "the standby may lack commits that were acknowledged after %s, because %s; bring the "
                    "database's node back, or promote with force to give them up",
                    field_text_or(own, "last_commit_at", "it was started"), reason);
}

/* Asks each node what it last saw of the primary, as link/witness.h describes. The latest counts. */
static int check_witnesses(const json_t *own, Fault *fault) {
        auto_json json_t *latest = NULL;

        for_each_item(witness, field(own, "witnesses")) {
                auto_reply IpcReply testimony = {};
                Fault why = {};

                int r = ipc_call_once(LINK_ADDRESS, LINK_METHOD("Call"),
                                      json_pack("{sO s{ss}}", "node", field(witness, "id"), "request",
                                                "service", "witness"),
                                      after(WITNESS_TIMEOUT), &testimony, &why);
                if (r < 0 && field_bool(witness, "is_needed"))
                        return refuse(own, FORMAT("not every node can be asked (%.200s)", why.message),
                                      fault);
                if (field_int(testimony.body, "seen_at") > field_int(latest, "seen_at")) {
                        json_decref(latest);
                        latest = TAKE_PTR(testimony.body);
                }
        }

        if (!latest)
                return refuse(own, "no node has seen the database since it last started", fault);
        if (!field_is(latest, "standby_node", field_text(own, "node")))
                return refuse(own, "it was away or catching up when the database was last seen", fault);
        if (field_int(own, "wal_position") < field_int(latest, "wal_position"))
                return refuse(own, "it has not received all that was committed while it was away", fault);
        return 0;
}

/* A server that is no longer in recovery was promoted by a call that was then cut short. */
static int check_complete(const json_t *own, bool has_database, Fault *fault) {
        auto_json json_t *rack = NULL;

        if (!field_bool(own, "is_in_recovery"))
                return 0;
        if (!has_database)
                return check_witnesses(own, fault);

        int r = rack_load(&rack, fault);
        if (r >= 0 && !(field_bool(rack, "is_standby") && field_is(rack, "standby_state", "in_sync")))
                return fail(fault, FAULT_PRECONDITION,
                            "the database is up and the standby is behind it, so commits would be lost");
        return r;
}

/* has_database is true if space-api could reach the database, and so has checked the key itself. */
int method_promote_standby(void *admin, const json_t *parameters, IpcReply *reply, Fault *fault) {
        auto_json json_t *own = NULL;
        bool has_database = field_bool(parameters, "has_database");

        int r = file_exists(HOSTS_DATABASE_FLAG)
                        ? run_sql(SERVER_OWN, inquiry,
                                  json_merge(member_load(), json_pick(parameters, "key_hash")), &own, fault)
                        : 0;
        if (r >= 0 && !field_bool(own, "is_standby"))
                return fail(fault, FAULT_PRECONDITION, "this node keeps no standby of the database");
        if (r >= 0 && !has_database && !field(own, "key_name"))
                return fail(fault, FAULT_UNAUTHORIZED, "the standby knows no such admin key");
        if (r >= 0)
                r = admin_lock(admin, fault);
        if (r >= 0 && !field_bool(parameters, "force"))
                r = check_complete(own, has_database, fault);
        if (r >= 0)
                r = run_sql(SERVER_OWN, promotion, member_load(), NULL, fault);

        reply->body = json_pick(own, "last_commit_at", "key_name");
        return r;
}
