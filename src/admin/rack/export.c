/* export.c: moves the rack's database from the bundled server to the operator's own. It tells all nodes the
 * new hosts, cuts the old server off, and copies a dump in one transaction that also raises the epoch. */
#include "admin/rack/rack.h"
#include "lib/host/room.h"
#include "lib/node/job.h"
#include "lib/rack/endpoint.h"

#define DUMP_FILE POOL "/.database.sql"
#define SECONDS_TO_SPREAD 5 /* This is time for every space-link to read the new hosts. */

static const char roles[] =
        "DO $$ DECLARE name text; BEGIN FOREACH name IN ARRAY '{api,builder,egress,link,webhooks,worker}'::text[] LOOP "
        " IF to_regrole(quote_ident('space-' || name)) IS NULL THEN EXECUTE format('CREATE ROLE %I LOGIN', 'space-' || name); END IF; "
        "END LOOP; END $$";

static int describe_login(const json_t *request, Buffer *out) {
        auto_buffer Buffer hosts = {}, ports = {};
        int r = 0;

        for_each_text(text, field(request, "hosts")) {
                Endpoint endpoint = endpoint_parse(text, DATABASE_PORT);

                if (r >= 0)
                        r = buffer_printf(&hosts, ",%s", endpoint.host);
                if (r >= 0)
                        r = buffer_printf(&ports, ",%d", endpoint.port);
        }
        return r < 0 || hosts.size == 0
                       ? -EINVAL
                       : buffer_printf(
                                 out,
                                 "host=%s port=%s dbname=space user=postgres target_session_attrs=read-write connect_timeout=10 sslmode=verify-full sslrootcert=" SECRET_PATH
                                 " sslcert=" RACK_RUNTIME "/postgres.pem sslkey=" RACK_RUNTIME
                                 "/postgres.pem",
                                 buffer_data(&hosts) + 1, buffer_data(&ports) + 1);
}

/* Runs a command, a file and another command on the new server, in one transaction. */
static int run_there(const json_t *request, const char *before, const char *file, const char *after,
                     Buffer *output, Fault *fault) {
        auto_buffer Buffer login = {};

        int r = describe_login(request, &login);
        return r < 0 ? r
                     : program_run(&(Program) { .argv = ARGV(POSTGRES_PROGRAM("psql"), "-XAtqw1",
                                                             "--set=ON_ERROR_STOP=1", "--command", before,
                                                             "--file", file, "--command", after,
                                                             buffer_data(&login)),
                                                .secret = field_text(request, "ca"),
                                                .output = output },
                                   fault);
}

static int check_target(const json_t *request, Fault *fault) {
        auto_buffer Buffer output = {};

        int r = run_there(
                request, roles, "/dev/null",
                "SELECT CASE WHEN to_regclass('migrations') IS NOT NULL THEN 'has tables already' WHEN current_setting('server_version_num')::integer < 170000 THEN 'needs PostgreSQL 17 or later' "
                " WHEN (datcollate, getdatabaseencoding()) <> ('C', 'UTF8') THEN 'must have the encoding UTF8 and the locale C' END FROM pg_database WHERE datname = 'space'",
                &output, fault);
        if (r < 0)
                return fail(fault, FAULT_PRECONDITION, "%s", fault->message);
        return output.size > 1 ? fail(fault, FAULT_PRECONDITION, "the database \"space\" there %.*s",
                                      (int) output.size - 1, buffer_data(&output))
                               : 0;
}

/* Without the flag the old server has no network, so nothing can change it during the copy. A reboot brings
 * the flag back. */
static int copy_at_rest(const json_t *request, Fault *fault) {
        auto_fd int dump = checked(open(DUMP_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));

        int r = dump < 0 ? dump : file_remove(HOSTS_DATABASE_FLAG);
        if (r >= 0)
                r = RUN(fault, "systemctl", "restart", "space-postgresql.service");
        if (r >= 0)
                r = program_run(&(Program) { .argv = ARGV(POSTGRES_PROGRAM("pg_dump"),
                                                          "--exclude-schema=pg_catalog", "space"),
                                             .out = dump,
                                             .watch = room_watch,
                                             .uid = POSTGRES_ID },
                                fault);
        if (r >= 0)
                r = run_there(
                        request, roles, DUMP_FILE,
                        "SET search_path = public; UPDATE rack SET epoch = next_epoch(epoch), primary_node = NULL, standby_node = NULL, backups = NULL",
                        NULL, fault);
        (void) file_remove(DUMP_FILE);
        return r;
}

static int then_move(Admin *admin, Fault *fault) {
        int r = run_sql(
                SERVER_RACK,
                "UPDATE rack SET database_hosts = :'arguments'::jsonb->'hosts', database_ca = :'arguments'::jsonb->>'ca'",
                json_incref(admin->request), NULL, fault);
        if (r < 0)
                return r;

        sleep(SECONDS_TO_SPREAD);
        node_job_step("copying the database", -1);
        r = copy_at_rest(admin->request, fault);
        if (r >= 0)
                return database_retire(fault);

        /* The old server goes back into service. The new hosts stay listed, so that if the commit there did
         * happen, the nodes will find that out. */
        if (member_change(json_object(), &(Fault) {}) >= 0)
                (void) ATTEMPT("systemctl", "restart", "space-postgresql.service");
        return r;
}

int method_move_database(void *admin, const json_t *parameters, IpcReply *reply, Fault *fault) {
        auto_json json_t *rack = NULL, *away = NULL;

        int r = admin_job_prepare(admin, parameters, NULL, fault);
        if (r >= 0)
                r = rack_load(&rack, fault);
        if (r >= 0 && !field_bool(rack, "is_primary"))
                return fail(fault, FAULT_PRECONDITION, "this node does not have the rack's database");
        if (r >= 0)
                r = run_sql(
                        SERVER_RACK,
                        "SELECT jsonb_agg(address) FROM nodes WHERE removed_at IS NULL AND NOT is_alive(nodes)",
                        NULL, &away, fault);
        if (r >= 0 && away)
                return fail(fault, FAULT_PRECONDITION,
                            "these nodes are away, and would never find the new server: %s",
                            JOIN(away, ", "));
        if (r >= 0)
                r = check_target(parameters, fault);
        return r < 0 ? r : admin_job_answer(admin, "database", then_move, reply);
}
