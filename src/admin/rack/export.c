/* export.c: moves the rack's database from the bundled server to the operator's own. It tells all nodes the
 * new hosts, cuts the old server off, and copies a dump in one transaction that also raises the epoch. Once
 * the database is there, the same call changes the hosts and their CA. */
#include "admin/rack/outside.h"
#include "lib/host/room.h"
#include "lib/node/job.h"

#define DUMP_FILE POOL "/.database.sql"
#define SECONDS_TO_SPREAD 5 /* This is time for every space-link to read the new hosts. */
#define CHECK_TIMEOUT (3 * MINUTE)

/* The daemons give options when they log in, which a pooler refuses or drops. They also keep locks and
 * prepared statements in their sessions, so one that drops them will not do either. */
static int check_role(const json_t *target, const char *user, Fault *fault) {
        auto_server PGconn *server = NULL;
        auto_json json_t *scans = NULL;

        int r = outside_connect(target, user, &server, fault);
        if (r >= 0)
                r = outside_query(server, "SELECT to_jsonb(current_setting('enable_seqscan')::boolean)", NULL,
                                  &scans, fault);
        if (r < 0)
                return fail(fault, FAULT_PRECONDITION, "%s cannot log in: %s",
                            database_role(user, field_bool(target, "by_password")), fault->message);
        if (!json_is_false(scans))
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
static int check_from_every_node(const json_t *target, const json_t *nodes, Fault *fault) {
        for_each_item(node, nodes) {
                auto_reply IpcReply reply = {};

                int r = rack_call(field_text(node, "id"), ADMIN_METHOD("CheckDatabase"),
                                  json_incref((json_t *) target), after(CHECK_TIMEOUT), &reply, fault);
                if (r < 0)
                        return fail(fault, FAULT_PRECONDITION, "from the node at %s: %s",
                                    field_text_or(node, "address", "-"), fault->message);
        }
        return 0;
}

/* A copy of the database has the same rows, so the server is told apart by the time of its start. */
static int check_same_server(const json_t *target, Fault *fault) {
        static const char query[] =
                "SELECT (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint";
        auto_json json_t *in_use = NULL, *found = NULL;
        auto_server PGconn *server = NULL;

        int r = run_sql(SERVER_RACK, query, NULL, &in_use, fault);
        if (r >= 0)
                r = outside_connect(target, "postgres", &server, fault);
        if (r >= 0)
                r = outside_query(server, query, NULL, &found, fault);
        if (r >= 0 && !json_equal(found, in_use))
                return fail(
                        fault, FAULT_PRECONDITION,
                        "the first of those hosts that takes writes is not the server that the rack uses now");
        return r;
}

static int load_dump(const json_t *target, Fault *fault) {
        auto_server PGconn *server = NULL;

        int r = outside_connect(target, "postgres", &server, fault);
        return r < 0 ? r
                     : outside_run(
                               target, server,
                               ARGV(POSTGRES_PROGRAM("psql"), "-XAtqw1", "--set=ON_ERROR_STOP=1", "--file",
                                    DUMP_FILE, "--command",
                                    "SET search_path = public; UPDATE rack SET epoch = next_epoch(epoch), primary_node = NULL, standby_node = NULL, backups = NULL"),
                               fault);
}

/* Without the flag the old server has no network, so nothing can change it during the copy. A reboot brings
 * the flag back. */
static int copy_at_rest(const json_t *target, Fault *fault) {
        auto_fd int dump = checked(open(DUMP_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));

        int r = dump < 0 ? dump : file_remove(HOSTS_DATABASE_FLAG);
        if (r >= 0)
                r = RUN(fault, "systemctl", "restart", "space-postgresql.service");
        if (r >= 0)
                r = program_run(&(Program) { .argv = ARGV(POSTGRES_PROGRAM("pg_dump"), "--no-owner",
                                                          "--exclude-schema=pg_catalog", "space"),
                                             .out = dump,
                                             .watch = room_watch,
                                             .uid = POSTGRES_ID },
                                fault);
        if (r >= 0)
                r = load_dump(target, fault);
        (void) file_remove(DUMP_FILE);
        return r;
}

static int then_change_hosts(Admin *admin, Fault *fault) {
        Digest key_id = {};

        int r = field_bool(admin->request, "by_password") ? database_key_id(&key_id, fault) : 0;
        if (r >= 0)
                r = run_sql(
                        SERVER_RACK,
                        "UPDATE rack SET database_hosts = given->'hosts', database_ca = given->>'ca', "
                        " database_key_id = nullif(given->>'key_id', '') FROM CAST(:'arguments' AS jsonb) AS given",
                        json_merge(json_pick(admin->request, "hosts", "ca"),
                                   json_pack("{ss}", "key_id", key_id.text)),
                        NULL, fault);
        if (r >= 0)
                sleep(SECONDS_TO_SPREAD);
        return r;
}

static int then_change_nothing(Admin *, Fault *) {
        return 0;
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

/* The tables belong to another role under each kind of login, so the kind stays what the move made it. The
 * job's request is this target, and so has no password. */
static int choose_target(const json_t *rack, const json_t *parameters, json_t **ret, Fault *fault) {
        bool has_user = field(parameters, "user");
        bool by_password = field(rack, "primary_node") ? has_user : field(rack, "database_key_id") != NULL;

        if (has_user != (field(parameters, "password") != NULL))
                return fail_field(fault, FAULT_INVALID, has_user ? "password" : "user",
                                  "user and password go together");
        if (has_user && !by_password)
                return fail_field(
                        fault, FAULT_PRECONDITION, "user",
                        "the nodes log in to this database with certificates, and cannot change to passwords");

        /* A node of an earlier release knows no by_password, and so refuses the check of such a server. */
        *ret = json_merge(json_pick(parameters, "hosts", "ca"),
                          json_pack("{so*}", "by_password", by_password ? json_true() : NULL));
        return *ret ? 0 : -ENOMEM;
}

int method_move_database(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault) {
        auto_json json_t *rack = NULL, *nodes = NULL;
        Admin *admin = userdata;

        int r = admin_job_prepare(admin, NULL, NULL, fault);
        if (r >= 0)
                r = rack_load(&rack, fault);
        if (r >= 0)
                r = choose_target(rack, parameters, &admin->request, fault);
        if (r < 0)
                return r;

        bool is_bundled = field(rack, "primary_node");
        if (is_bundled && !field_bool(rack, "is_primary"))
                return fail(fault, FAULT_PRECONDITION, "this node does not have the rack's database");
        if (!is_bundled && json_equal(field(rack, "database_hosts"), field(parameters, "hosts")) &&
            json_equal(field(rack, "database_ca"), field(parameters, "ca")))
                return admin_job_answer(admin, "database", then_change_nothing, reply);

        r = load_nodes(&nodes, fault);
        if (r >= 0)
                r = is_bundled ? provision_for_move(parameters, fault)
                               : check_same_server(admin->request, fault);
        if (r >= 0)
                r = check_from_every_node(admin->request, nodes, fault);
        return r < 0 ? r
                     : admin_job_answer(admin, "database", is_bundled ? then_move : then_change_hosts, reply);
}
