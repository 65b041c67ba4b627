/* export.c: moves the rack's database from the bundled server to the operator's own. It tells all nodes the
 * new hosts, cuts the old server off, and copies a dump in one transaction that also raises the epoch. Once
 * the database is there, the same call changes the hosts and their CA. */
#include "admin/rack/rack.h"
#include "lib/host/room.h"
#include "lib/node/job.h"
#include "lib/rack/rack.h"

#define DUMP_FILE POOL "/.database.sql"
#define SECONDS_TO_SPREAD 5 /* This is time for every space-link to read the new hosts. */
#define CHECK_TIMEOUT (3 * MINUTE)

static const char roles[] =
        "DO $$ DECLARE name text; BEGIN FOREACH name IN ARRAY '{api,builder,egress,link,webhooks,worker}'::text[] LOOP "
        " IF to_regrole(quote_ident('space-' || name)) IS NULL THEN EXECUTE format('CREATE ROLE %I LOGIN', 'space-' || name); END IF; "
        "END LOOP; END $$";

/* The login asks of the server what space-link will: TLS 1.3, the host's name, and the role's certificate. */
static int describe_login(const json_t *request, const char *role, Buffer *out) {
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
                                 "host=%s port=%s dbname=space user=%s target_session_attrs=read-write "
                                 "connect_timeout=10 gssencmode=disable ssl_min_protocol_version=TLSv1.3 "
                                 "sslmode=verify-full sslrootcert=" SECRET_PATH " sslcert=" RACK_RUNTIME
                                 "/%s.pem sslkey=" RACK_RUNTIME "/%s.pem",
                                 buffer_data(&hosts) + 1, buffer_data(&ports) + 1, role, role, role);
}

/* Runs a command, a file and another command on the new server, in one transaction. */
static int run_there(const json_t *request, const char *before, const char *file, const char *after,
                     Buffer *output, Fault *fault) {
        auto_buffer Buffer login = {};

        int r = describe_login(request, "postgres", &login);
        return r < 0 ? r
                     : program_run(&(Program) { .argv = ARGV(POSTGRES_PROGRAM("psql"), "-XAtqw1",
                                                             "--set=ON_ERROR_STOP=1", "--command", before,
                                                             "--file", file, "--command", after,
                                                             buffer_data(&login)),
                                                .secret = field_text(request, "ca"),
                                                .output = output },
                                   fault);
}

/* The daemons give options when they log in, which a pooler refuses or drops. They also keep locks and
 * prepared statements in their sessions, so one that drops them will not do either. */
static int check_role(const json_t *request, const char *role, Fault *fault) {
        auto_buffer Buffer login = {}, output = {};

        int r = describe_login(request, role, &login);
        if (r >= 0)
                r = buffer_append_text(&login, " options='-c enable_seqscan=off'");
        if (r < 0)
                return r;

        r = program_run(&(Program) { .argv = ARGV(POSTGRES_PROGRAM("psql"), "-XAtqw", "--command",
                                                  "SHOW enable_seqscan", buffer_data(&login)),
                                     .secret = field_text(request, "ca"),
                                     .output = &output },
                        fault);
        if (r < 0)
                return fail(fault, FAULT_PRECONDITION, "%s cannot log in: %s", role, fault->message);
        if (!startswith(buffer_data(&output), "off"))
                return fail(fault, FAULT_PRECONDITION,
                            "the options of a login do not reach the server; no pooler may be in between");
        return 0;
}

int method_check_database(void *, const json_t *parameters, IpcReply *, Fault *fault) {
        static const char *const all_roles[] = { DATABASE_ROLES };

        int r = member_require(fault);
        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(all_roles); i++)
                r = check_role(parameters, all_roles[i], fault);
        return r;
}

/* Each node has a resolver and a route of its own, so each tries for itself. */
static int check_from_every_node(const json_t *request, const json_t *nodes, Fault *fault) {
        for_each_item(node, nodes) {
                auto_reply IpcReply reply = {};

                int r = rack_call(field_text(node, "id"), ADMIN_METHOD("CheckDatabase"),
                                  json_pick(request, "hosts", "ca"), after(CHECK_TIMEOUT), &reply, fault);
                if (r < 0)
                        return fail(fault, FAULT_PRECONDITION, "from the node at %s: %s",
                                    field_text_or(node, "address", "-"), fault->message);
        }
        return 0;
}

/* A copy of the database has the same rows, so the server is told apart by the time of its start. */
static int check_same_server(const json_t *request, Fault *fault) {
        static const char query[] =
                "SELECT (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint";
        auto_json json_t *in_use = NULL;
        auto_buffer Buffer output = {};

        int r = run_sql(SERVER_RACK, query, NULL, &in_use, fault);
        if (r < 0)
                return r;
        if (run_there(request, ";", "/dev/null", query, &output, fault) < 0)
                return fail(fault, FAULT_PRECONDITION, "%s", fault->message);
        if (strtoll(buffer_data(&output), NULL, 10) != json_integer_value(in_use))
                return fail(
                        fault, FAULT_PRECONDITION,
                        "the first of those hosts that takes writes is not the server that the rack uses now");
        return 0;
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

static int then_change_hosts(Admin *admin, Fault *fault) {
        int r = run_sql(SERVER_RACK,
                        "UPDATE rack SET database_hosts = :'arguments'::jsonb->'hosts', "
                        " database_ca = :'arguments'::jsonb->>'ca'",
                        json_incref(admin->request), NULL, fault);
        if (r >= 0)
                sleep(SECONDS_TO_SPREAD);
        return r;
}

static int then_move(Admin *admin, Fault *fault) {
        int r = then_change_hosts(admin, fault);
        if (r < 0)
                return r;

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

static int load_nodes(json_t **ret, Fault *fault) {
        int r = run_sql(SERVER_RACK,
                        "SELECT jsonb_agg(jsonb_build_object('id', id, 'address', address, "
                        " 'is_alive', is_alive(nodes))) FROM nodes WHERE removed_at IS NULL",
                        NULL, ret, fault);

        for_each_item(node, *ret)
                if (!field_bool(node, "is_alive"))
                        return fail(fault, FAULT_PRECONDITION,
                                    "the node at %s is away, and would never find the new hosts",
                                    field_text_or(node, "address", "-"));
        return r;
}

int method_move_database(void *admin, const json_t *parameters, IpcReply *reply, Fault *fault) {
        auto_json json_t *rack = NULL, *nodes = NULL;

        int r = admin_job_prepare(admin, parameters, NULL, fault);
        if (r >= 0)
                r = rack_load(&rack, fault);
        if (r < 0)
                return r;

        bool is_bundled = field(rack, "primary_node");
        if (is_bundled && !field_bool(rack, "is_primary"))
                return fail(fault, FAULT_PRECONDITION, "this node does not have the rack's database");

        r = load_nodes(&nodes, fault);
        if (r >= 0)
                r = (is_bundled ? check_target : check_same_server)(parameters, fault);
        if (r >= 0)
                r = check_from_every_node(parameters, nodes, fault);
        return r < 0 ? r
                     : admin_job_answer(admin, "database", is_bundled ? then_move : then_change_hosts, reply);
}
