/* provision.c: gives the operator's server the rack's roles and its database.
 *
 * Where the server takes passwords, the operator's master role does that, and is needed for nothing else. So
 * its password is not kept, and may change. The tables belong to DATABASE_OWNER, and every node derives that
 * role's password and the daemons' from the rack's key. The server gets only their SCRAM verifiers.
 *
 * Invariant: nothing is changed before the database is known to be empty or this rack's. The roles are the
 * whole server's, so new passwords would shut another rack out. */
#include "admin/rack/outside.h"
#include "lib/pki/pair.h"

#define SERVER_VERSION_MIN 170000
#define DAEMON_ROLES                                                                                         \
        "\"space-api\", \"space-builder\", \"space-egress\", \"space-link\", \"space-webhooks\", \"space-worker\""

DEFINE_CLEANUP(char *, PQfreemem)

static const char *const users[] = { DATABASE_ROLES };

static const char inspection[] =
        "SELECT jsonb_build_object('is_plain', (datcollate, getdatabaseencoding()) = ('C', 'UTF8') AND datlocprovider <> 'i', "
        " 'has_tables', to_regclass('public.migrations') IS NOT NULL) FROM pg_database WHERE datname = current_database()";

/* A node that was cut short may have left tables with no rack, which no worker has used. */
static const char is_ours[] =
        "SELECT to_jsonb(CASE WHEN EXISTS (SELECT FROM public.rack) "
        " THEN EXISTS (SELECT FROM public.rack WHERE to_jsonb(rack)->>'database_key_id' = $1::jsonb->>0) "
        " ELSE NOT EXISTS (SELECT FROM public.nodes) END)";

/* The master must be a member of the owner to give it a database. The owner is a member of the daemons' roles
 * so that a migration may end their sessions, and a migration may add a role. */
static const char memberships[] = "ALTER ROLE \"" DATABASE_OWNER "\" CREATEROLE;"
                                  "GRANT \"" DATABASE_OWNER "\" TO CURRENT_USER WITH INHERIT TRUE, SET TRUE;"
                                  "GRANT " DAEMON_ROLES " TO \"" DATABASE_OWNER "\";";

static const char creation[] = "CREATE DATABASE " DATABASE_NAME " OWNER \"" DATABASE_OWNER
                               "\" TEMPLATE template0 ENCODING 'UTF8' LOCALE_PROVIDER libc LOCALE 'C'";

static const char access_rights[] = "ALTER DATABASE " DATABASE_NAME " OWNER TO \"" DATABASE_OWNER "\";"
                                    "REVOKE CONNECT ON DATABASE " DATABASE_NAME " FROM PUBLIC;"
                                    "GRANT CONNECT ON DATABASE " DATABASE_NAME " TO " DAEMON_ROLES;

/* Hosts that are all new may be a copy of the server, as after the restore of a snapshot. The higher epoch
 * keeps a node that still knows the old one from using that. */
static const char noting[] =
        "UPDATE rack SET database_hosts = given->'hosts', database_ca = given->>'ca', epoch = CASE "
        "  WHEN database_hosts ?| ARRAY(SELECT jsonb_array_elements_text(given->'hosts')) THEN epoch ELSE next_epoch(epoch) END "
        "FROM CAST($1 AS jsonb) AS given "
        "WHERE (database_hosts, database_ca) IS DISTINCT FROM (given->'hosts', given->>'ca')";

static const char founding[] =
        "INSERT INTO rack (epoch, database_hosts, database_ca, database_key_id) "
        "SELECT next_epoch(0), given->'hosts', given->>'ca', given->>'key_id' FROM CAST($1 AS jsonb) AS given "
        "ON CONFLICT DO NOTHING";

int database_key_id(Digest *ret, Fault *fault) {
        return fault_explain(fault, member_derive("database key ID", ret), "read the rack's key");
}

static int check_version(const PGconn *server, Fault *fault) {
        return PQserverVersion(server) >= SERVER_VERSION_MIN
                       ? 0
                       : fail(fault, FAULT_PRECONDITION,
                              "the server has PostgreSQL %d, and the rack needs 17 or later",
                              PQserverVersion(server) / 10000);
}

/* With a key's ID, the database may have the tables of the rack that has that key. */
static int check_database(PGconn *server, const Digest *key_id, Fault *fault) {
        auto_json json_t *found = NULL, *verdict = NULL;

        int r = outside_query(server, inspection, NULL, &found, fault);
        if (r < 0)
                return r;
        if (!field_bool(found, "has_tables"))
                return field_bool(found, "is_plain")
                               ? 0
                               : fail(fault, FAULT_PRECONDITION,
                                      "the database \"space\" there must have the encoding UTF8 and the locale C");
        if (!key_id)
                return fail(fault, FAULT_PRECONDITION, "the database \"space\" there has tables already");

        if (outside_query(server, is_ours, json_pack("[s]", key_id->text), &verdict, fault) < 0)
                return fail(fault, FAULT_PRECONDITION,
                            "the database \"space\" there has tables that are not this rack's: %s",
                            fault->message);
        return json_is_true(verdict)
                       ? 0
                       : fail(fault, FAULT_PRECONDITION,
                              "the database \"space\" there belongs to a rack with other keys; give this node those keys, or another server");
}

static int add_role(const char *role, Buffer *script) {
        return buffer_printf(
                script,
                "DO $$ BEGIN IF to_regrole('\"%s\"') IS NULL THEN CREATE ROLE \"%s\" LOGIN; END IF; END $$;",
                role, role);
}

static int add_password(PGconn *master, const char *user, Buffer *script) {
        const char *role = database_role(user, true);
        Digest password;

        int r = member_password(user, &password);
        if (r < 0)
                return r;

        auto_cleanup(PQfreememp) char *verifier =
                PQencryptPasswordConn(master, password.text, role, "scram-sha-256");
        return verifier ? buffer_printf(script, "ALTER ROLE \"%s\" LOGIN PASSWORD '%s';", role, verifier)
                        : -ENOMEM;
}

/* A script is one transaction. */
static int make_roles(PGconn *server, bool by_password, Fault *fault) {
        auto_buffer Buffer script = {};
        int r = 0;

        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(users); i++) {
                r = add_role(database_role(users[i], by_password), &script);
                if (r >= 0 && by_password)
                        r = add_password(server, users[i], &script);
        }
        if (r >= 0 && by_password)
                r = buffer_printf(&script, "%s", memberships);
        return r < 0 ? r : outside_query(server, buffer_data(&script), NULL, NULL, fault);
}

/* Until the connection ends, other nodes wait here. Not every service has a database "postgres". */
static int connect_and_lock(const json_t *request, PGconn **ret, Fault *fault) {
        int r = outside_connect_master(request, "postgres", ret, fault);

        if (r < 0 && outside_connect_master(request, DATABASE_NAME, ret, &(Fault) {}) < 0)
                return r;

        *fault = (Fault) {};
        r = check_version(*ret, fault);
        return r < 0 ? r
                     : outside_query(
                               *ret,
                               "SET lock_timeout = '5min'; SELECT pg_advisory_lock(hashtext('" DATABASE_OWNER
                               "'))",
                               NULL, NULL, fault);
}

static int provision(PGconn *master, const json_t *request, const Digest *key_id, Fault *fault) {
        auto_server PGconn *database = NULL;
        auto_json json_t *found = NULL;

        int r = outside_query(
                master,
                "SELECT jsonb_build_object('may_create', rolsuper OR (rolcreaterole AND rolcreatedb), "
                " 'has_database', EXISTS (SELECT FROM pg_database WHERE datname = '" DATABASE_NAME "')) "
                "FROM pg_roles WHERE rolname = current_user",
                NULL, &found, fault);
        if (r >= 0 && !field_bool(found, "may_create"))
                return fail(fault, FAULT_PRECONDITION, "the role %s needs CREATEROLE and CREATEDB",
                            PQuser(master));

        bool has_database = field_bool(found, "has_database");
        if (r >= 0 && has_database)
                r = outside_connect_master(request, DATABASE_NAME, &database, fault);
        if (r >= 0 && has_database)
                r = check_database(database, key_id, fault);
        if (r >= 0)
                r = make_roles(master, true, fault);
        if (r >= 0 && !has_database)
                r = outside_query(master, creation, NULL, NULL, fault);
        return r < 0 ? r : outside_query(master, access_rights, NULL, NULL, fault);
}

int provision_for_move(const json_t *request, Fault *fault) {
        auto_server PGconn *server = NULL;

        if (field(request, "user")) {
                int r = connect_and_lock(request, &server, fault);
                return r < 0 ? r : provision(server, request, NULL, fault);
        }

        int r = outside_connect(request, "postgres", &server, fault);
        if (r >= 0)
                r = check_version(server, fault);
        if (r >= 0)
                r = check_database(server, NULL, fault);
        return r < 0 ? r : make_roles(server, false, fault);
}

/* Returns 1 if the server has this rack, and lets it in. */
static int adopt(const json_t *target, Fault *fault) {
        auto_server PGconn *owner = NULL;
        auto_json json_t *key_id = NULL;

        if (outside_connect(target, "postgres", &owner, &(Fault) {}) < 0 ||
            outside_query(owner, "SELECT to_jsonb(database_key_id) FROM rack", NULL, &key_id, &(Fault) {}) <
                    0 ||
            !json_equal(key_id, field(target, "key_id")))
                return 0;

        int r = outside_query(owner, noting, json_pick(target, "hosts", "ca"), NULL, fault);
        return r < 0 ? r : 1;
}

/* space-link takes no server that lacks the rack's row, so the first migration cannot go through it. */
static int found(const json_t *target, Fault *fault) {
        auto_server PGconn *owner = NULL;

        int r = outside_connect(target, "postgres", &owner, fault);
        if (r >= 0)
                r = outside_run(target, owner, ARGV("space-setup", "install"), fault);
        if (r >= 0)
                r = outside_query(owner, "ALTER TABLE operations ENABLE TRIGGER routed", NULL, NULL, fault);
        return r < 0 ? r : outside_query(owner, founding, json_incref((json_t *) target), NULL, fault);
}

static int check_request(const json_t *request, Fault *fault) {
        if (json_array_size(field(request, "hosts")) == 0)
                return fail_field(fault, FAULT_INVALID, "hosts", "the database needs at least one host");
        if (certificates_parse(field_text_or(request, "ca", ""), NULL) <= 0)
                return fail_field(fault, FAULT_INVALID, "ca",
                                  "the database's CA must be certificates in PEM");
        if (!field_text_or(request, "user", "")[0] || !field_text_or(request, "password", "")[0])
                return fail_field(fault, FAULT_INVALID, "user", "the database needs a user and a password");
        return 0;
}

static json_t *target_of(const json_t *request, const Digest *key_id) {
        return json_merge(json_pick(request, "hosts", "ca"),
                          json_pack("{sb ss}", "by_password", true, "key_id", key_id->text));
}

int database_adopt(const json_t *request, Fault *fault) {
        Digest key_id;

        int r = database_key_id(&key_id, fault);
        if (r < 0)
                return r;

        auto_json json_t *target = target_of(request, &key_id);
        return adopt(target, fault);
}

int database_prepare(const json_t *request, Fault *fault) {
        auto_server PGconn *master = NULL;
        Digest key_id;

        int r = check_request(request, fault);
        if (r >= 0)
                r = database_key_id(&key_id, fault);
        if (r < 0)
                return r;

        auto_json json_t *target = target_of(request, &key_id);
        r = adopt(target, fault);
        if (r == 0)
                r = connect_and_lock(request, &master, fault);

        /* Another node may have done it all during the wait for the lock. */
        if (r == 0)
                r = adopt(target, fault);
        if (r == 0)
                r = provision(master, request, &key_id, fault);

        /* The rack may be there, and only its roles' passwords have been lost. */
        if (r == 0)
                r = adopt(target, fault);
        return r == 0 ? found(target, fault) : MIN(r, 0);
}
