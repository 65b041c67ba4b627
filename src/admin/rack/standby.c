/* standby.c: a second copy of the bundled database: making it, and retiring a server that has
 * been replaced. */
#include "admin/rack/rack.h"
#include "lib/node/job.h"
#include "upgrade/backup.h"

#define NEW_DIRECTORY DATABASE_DIRECTORY ".new"
#define RETIRED_DIRECTORY DATABASE_DIRECTORY ".retired"
#define SYNC_TIMEOUT (10 * MINUTE)
#define SECONDS_TO_WITNESS 2 /* A promotion relies on some space-link having seen the standby in sync. */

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
        if (r >= 0)
                r = await_sync(fault);
        if (r >= 0)
                sleep(SECONDS_TO_WITNESS);
        return r;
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
