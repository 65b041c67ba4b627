/* standby.c: a second copy of the bundled database: making it, promoting it, and retiring a server that has
 * been replaced. */
#include "admin/rack/rack.h"
#include "lib/node/job.h"
#include "upgrade/backup.h"

#define NEW_DIRECTORY DATABASE_DIRECTORY ".new"
#define RETIRED_DIRECTORY DATABASE_DIRECTORY ".retired"
#define SYNC_TIMEOUT (10 * MINUTE)

/* The old server's files are kept, in place of any that were retired before, since they may hold commits that
 * the new server never got. */
int database_retire(Fault *fault) {
        int r = member_change(json_pack("{sb}", "hosts_database", false), fault);

        if (r >= 0)
                r = RUN(fault, "systemctl", "stop", "space-postgresql.service");
        if (r < 0 || !file_exists(DATABASE_DIRECTORY))
                return r;

        r = RUN(fault, "rm", "--recursive", "--force", RETIRED_DIRECTORY);
        return r < 0 ? r : checked(rename(DATABASE_DIRECTORY, RETIRED_DIRECTORY));
}

int method_retire_database(void *admin, const json_t *, IpcReply *, Fault *fault) {
        auto_json json_t *rack = NULL;

        int r = admin_lock(admin, fault);
        if (r >= 0)
                r = rack_load(&rack, fault);
        return r < 0 || !rack || field_bool(rack, "is_primary") || field_bool(rack, "is_standby")
                       ? r
                       : database_retire(fault);
}

static int copy_database(const char *address, Fault *fault) {
        const char *login = FORMAT(
                "host=%s user=space-standby application_name=standby sslmode=verify-full sslrootcert=" RACK_CA_CERTIFICATE
                " sslcert=" RACK_RUNTIME "/space-standby.pem sslkey=" RACK_RUNTIME
                "/space-standby.pem connect_timeout=5",
                address);

        int r = RUN(fault, "rm", "--recursive", "--force", NEW_DIRECTORY);
        if (r >= 0)
                r = program_run(
                        &(Program) { .argv = ARGV(POSTGRES_PROGRAM("pg_basebackup"), "--pgdata",
                                                  NEW_DIRECTORY, "--write-recovery-conf", "--checkpoint=fast",
                                                  "--no-manifest", "--no-password", "--dbname", login),
                                     .uid = POSTGRES_ID },
                        fault);
        return r < 0 ? r : checked(rename(NEW_DIRECTORY, DATABASE_DIRECTORY));
}

static int await_sync(Fault *fault) {
        for (usec_t deadline = after(SYNC_TIMEOUT); monotonic() < deadline; sleep(1)) {
                auto_json json_t *rack = NULL, *is_streaming = NULL;

                /* The rack's state alone might still describe the previous standby, so this one's own stream
                 * is checked too. */
                if (run_sql(SERVER_OWN,
                            "SELECT to_jsonb(EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming'))",
                            NULL, &is_streaming, &(Fault) {}) >= 0 &&
                    json_is_true(is_streaming) && rack_load(&rack, &(Fault) {}) >= 0 &&
                    field_is(rack, "standby_state", "in_sync"))
                        return 0;
        }
        return fail(fault, FAULT_RUNTIME,
                    "the standby has not caught up; the journal of space-postgresql may say why");
}

static int then_keep_standby(Admin *admin, Fault *fault) {
        node_job_step("copying the database", -1);

        int r = database_retire(fault);
        if (r >= 0)
                r = copy_database(field_text(admin->before, "primary_address"), fault);
        if (r >= 0)
                r = run_sql(SERVER_RACK,
                            "UPDATE rack SET standby_node = (:'arguments'::jsonb->>'node')::uuid",
                            member_load(), NULL, fault);
        if (r >= 0)
                r = member_change(json_pack("{sb}", "hosts_database", true), fault);
        if (r >= 0)
                r = RUN(fault, "systemctl", "start", "space-postgresql.service");

        node_job_step("catching up", -1);
        return r < 0 ? r : await_sync(fault);
}

int method_keep_standby(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault) {
        Admin *admin = userdata;

        int r = admin_job_prepare(admin, parameters, NULL, fault);
        if (r >= 0)
                r = rack_load(&admin->before, fault);
        if (r >= 0 && !field(admin->before, "primary_node"))
                return fail(fault, FAULT_PRECONDITION,
                            "the rack's database is your own, and so are its standbys");
        if (r >= 0 && field_bool(admin->before, "is_primary"))
                return fail(fault, FAULT_PRECONDITION,
                            "this node has the database; its standby belongs on another");
        return r < 0 ? r : admin_job_answer(admin, "standby", then_keep_standby, reply);
}

/* The primary may be gone, so the standby itself is asked whether the key is an admin's. */
static const char inquiry[] =
        "SELECT jsonb_build_object('is_standby', pg_is_in_recovery() OR standby_node = (given->>'node')::uuid, "
        " 'last_commit_at', to_char(pg_last_xact_replay_timestamp() AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS.US\"Z\"'), "
        " 'key_name', (SELECT name FROM api_keys WHERE key_hash IN (given->>'key_hash', 'limited:' || (given->>'key_hash')) AND role = 'admin' "
        "  AND coalesce(expires_at > now(), true) AND coalesce(scopes ? 'admin:write', true))) FROM rack, CAST(:'arguments' AS jsonb) AS given";

/* synchronous_standby_names was copied from the old server. It is reset, since there is no standby to wait
 * for now. */
static const char promotion[] =
        "SELECT FROM pg_promote(true, 3600) WHERE pg_is_in_recovery();"
        "ALTER SYSTEM RESET synchronous_standby_names;\n"
        "SELECT FROM pg_reload_conf();\n"
        "SET synchronous_commit = local;\n"
        "UPDATE rack SET epoch = next_epoch(epoch), primary_node = (:'arguments'::jsonb->>'node')::uuid, standby_node = NULL;";

/* has_database is true if space-api could reach the database, and so has checked the key itself. */
int method_promote_standby(void *admin, const json_t *parameters, IpcReply *reply, Fault *fault) {
        auto_json json_t *own = NULL, *rack = NULL;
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
        if (r >= 0 && has_database)
                r = rack_load(&rack, fault);
        if (r >= 0 && has_database && !field_is(rack, "standby_state", "in_sync"))
                return fail(fault, FAULT_PRECONDITION,
                            "the database is up and the standby is behind it, so commits would be lost");
        if (r >= 0)
                r = run_sql(SERVER_OWN, promotion, member_load(), NULL, fault);

        reply->body = json_pick(own, "last_commit_at", "key_name");
        return r;
}
