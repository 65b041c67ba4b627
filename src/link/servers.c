/* servers.c: a task for each PostgreSQL server that might be the rack's, which polls it every second.
 *
 * Each poll reads the view rack_directory: the epoch, the nodes' addresses, and which servers there are. The
 * newest directory is kept on disk, since after a restart it is all that says where to look. It also decides
 * which servers are polled, so that list follows a promotion. */
#include "link/servers.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/db/connection.h"
#include "lib/pki/pair.h"
#include "link/resolver.h"
#include "link/standby.h"
#include "link/tunnel.h"
#include "link/witness.h"

#define DIRECTORY_FILE LINK_STATE "/directory.json"
#define OWN_HOST "127.0.0.1"
#define INTERVAL SEC

DEFINE_CLEANUP(X509_STORE *, X509_STORE_free)

static const char *address_of(const Link *link, const char *node) {
        return node ? field_text(field(link->directory, "nodes"), node) : NULL;
}

/* The name that leads to all nodes finds the bundled database on a node that this one has never heard of. A
 * server that was found that way stays in use, since its own name may not be in DNS yet. */
static bool wants_shared_name(const Link *link) {
        const char *name = field_text(link->member, "shared_name");

        return name && rack_is_remote(field_text(link->directory, "primary_node")) &&
               (!link->primary || streq(link->primary->endpoint.host, name));
}

static json_t *wanted_hosts(const Link *link) {
        const json_t *directory = link->directory;
        json_t *hosts = json_array(), *address;
        const char *node;

        if (file_exists(HOSTS_DATABASE_FLAG))
                json_array_append_new(hosts, json_string(OWN_HOST));
        json_array_extend(hosts, field(directory, "database_hosts"));
        json_array_extend(hosts, field(field(link->member, "database"), "hosts"));
        if (wants_shared_name(link))
                json_array_append(hosts, field(link->member, "shared_name"));

        /* A node that was away may not know which other has been promoted since. */
        json_object_foreach(field(directory, "nodes"), node, address)
                if (rack_is_remote(node) &&
                    (field_is(directory, "primary_node", node) || field_is(directory, "standby_node", node) ||
                     (!link->primary && field(directory, "primary_node"))))
                        json_array_append(hosts, address);
        return hosts;
}

static bool has_host(const Server *server, const char *host) {
        Endpoint endpoint = endpoint_parse(host, DATABASE_PORT);

        return endpoint_equal(&endpoint, &server->endpoint);
}

static bool is_among(const Server *server, const json_t *hosts) {
        for_each_text(host, hosts)
                if (has_host(server, host))
                        return true;
        return false;
}

static bool is_wanted(const Server *server) {
        auto_json json_t *hosts = wanted_hosts(server->link);

        return is_among(server, hosts);
}

bool server_takes_passwords(const Server *server) {
        const json_t *directory = server->link->directory;

        return is_among(server, field(field(server->link->member, "database"), "hosts")) ||
               (field(directory, "database_key_id") && is_among(server, field(directory, "database_hosts")));
}

void server_report(Server *server, const char *problem) {
        if (!server || strncmp(server->problem, problem, sizeof(server->problem) - 1) == 0)
                return;

        text_make_printable(text_set(server->problem, "%s", problem));
        log_warning("The database server at %s is not used: %s", server->endpoint.host, server->problem);
}

static int load_cas(Link *link) {
        auto_cleanup(X509_STORE_freep) X509_STORE *cas = X509_STORE_new();
        const char *bundles[] = { field_text(link->directory, "database_ca"),
                                  field_text(field(link->member, "database"), "ca") };

        if (!cas || !X509_STORE_load_file(cas, RACK_CA_CERTIFICATE))
                return -ENOKEY;
        for (size_t i = 0; i < ELEMENTSOF(bundles); i++)
                if (bundles[i] && certificates_parse(bundles[i], cas) < 0)
                        log_warning("The database's CA is not all certificates in PEM");

        X509_STORE_free(link->database_cas);
        link->database_cas = TAKE_PTR(cas);
        return 0;
}

static void take_directory(Link *link, json_t *directory) {
        if (link->directory == directory || json_equal(link->directory, directory))
                return;

        auto_json json_t *before = link->directory;
        link->directory = json_incref(directory);

        int r = streq(field_text_or(before, "database_ca", ""), field_text_or(directory, "database_ca", ""))
                        ? 0
                        : load_cas(link);
        if (r < 0)
                log_errno(r, "Cannot load the database's CA");

        r = file_replace_json(DIRECTORY_FILE, directory);
        if (r < 0)
                log_errno(r, "Cannot store the list of nodes");
}

/* At the start, nothing is chosen until every server has been polled, so that one which was replaced while
 * this node was down is never used. */
static void choose_primary(Link *link) {
        const Server *best = NULL, *server;

        LIST_FOREACH(server, &link->servers, entry) {
                if (!server->was_polled && !link->primary && !link->has_chosen)
                        return;
                if (server->is_writable && server->epoch >= field_int(link->directory, "epoch") &&
                    (!best || server->epoch > best->epoch ||
                     (server->epoch == best->epoch && server == link->primary)))
                        best = server;
        }

        link->has_chosen = true;
        if (best == link->primary)
                return;

        if (best)
                log_info("The database is at %s", best->endpoint.host);
        else
                log_warning("No database server answers and takes writes");
        link->primary = best;
        tunnels_cut(link);
}

static int connect_to(Server *server, Connection *connection) {
        int r = resolver_find(server->link, &server->endpoint, &server->address);

        return r < 0 ? r
                     : connection_open_with(FORMAT("host=" DATABASE_TUNNEL " dbname=%s user=space-link",
                                                   server->number.text),
                                            after(DIAL_TIMEOUT), connection);
}

/* A node that has lost its disks may found an empty rack with the same keys, under the same name. A node that
 * joined that would remove all that it has. A database from an earlier release has no identity until it is
 * migrated. */
static bool check_identity(Server *server, const json_t *directory) {
        const char *own = field_text(server->link->directory, "rack_id"),
                   *found = field_text(directory, "rack_id");
        bool is_foreign = own && found && !streq(own, found);

        if (is_foreign)
                server_report(server,
                              FORMAT("it has the rack %s, and this node belongs to the rack %s", found, own));
        return !is_foreign;
}

/* The directory holds a bundle of CAs, so the server sends it only if it is not the one that this node has.
 * The view of a database that is still to be migrated has no digest, and the name then means the outer
 * column. */
static int fetch_row(const Link *link, Connection *connection, json_t **ret) {
        auto_json json_t *rows = NULL, *known = json_incref(link->directory);

        int r = connection_run(
                connection,
                SQL("SELECT polled.* FROM (SELECT NULL::text AS digest) AS unmigrated, LATERAL (SELECT "
                    " CASE WHEN digest = $1 THEN NULL ELSE to_jsonb(rack_directory) END AS directory, "
                    " current_setting('transaction_read_only')::boolean AS is_read_only, "
                    " (extract(epoch FROM now()) * 1000000)::bigint AS seen_at, "
                    " standby_node IS NOT NULL AND standby_state() = 'in_sync' AS is_in_sync, "
                    " CASE WHEN pg_is_in_recovery() OR primary_node IS NULL THEN 0 "
                    "  ELSE (pg_current_wal_flush_lsn() - '0/0')::bigint END AS wal_position "
                    "FROM rack_directory) AS polled",
                    field_text(known, "digest")),
                &rows);

        *ret = json_incref(json_array_get(rows, 0));
        if (*ret && !field(*ret, "directory"))
                json_object_set(*ret, "directory", known);
        return r;
}

/* Returns whether the server is one that the rack could use. */
static bool poll_server(Server *server, Connection *connection) {
        auto_json json_t *row = NULL;

        int r = connection->server ? 0 : connect_to(server, connection);
        if (r >= 0)
                r = fetch_row(server->link, connection, &row);
        if (r < 0)
                connection_done(connection);

        json_t *directory = field(row, "directory");
        server->was_polled = true;
        server->is_writable =
                directory && check_identity(server, directory) && !field_bool(row, "is_read_only");
        server->epoch = field_int(directory, "epoch");
        if (!server->is_writable || server->epoch < field_int(server->link->directory, "epoch"))
                return false;

        server->problem[0] = '\0';
        take_directory(server->link, directory);
        witness_observe(server->link, row);
        return true;
}

/* Retires this node's own server if the rack uses another, and this one is not its standby. A former primary
 * must not go on taking writes. */
static void retire_if_replaced(const Server *server) {
        const Link *link = server->link;
        auto_reply IpcReply reply = {};
        Fault fault = {};

        if (!link->primary || link->primary == server ||
            field_is(link->directory, "primary_node", rack_own_node()) ||
            field_is(link->directory, "standby_node", rack_own_node()))
                return;

        log_warning("This node's database server has been replaced, and is retired");
        if (ipc_call_once(ADMIN_ADDRESS, ADMIN_METHOD("RetireDatabase"), json_object(), after(MINUTE), &reply,
                          &fault) < 0)
                log_warning("Cannot retire it: %s", fault.message);
}

static void add_missing_servers(Link *link);

static void watch(void *userdata) {
        auto_free Server *server = userdata;
        auto_cleanup(connection_done) Connection connection = {};
        Link *link = server->link;

        for (; is_wanted(server); task_sleep(INTERVAL)) {
                bool is_usable = poll_server(server, &connection);
                choose_primary(link);
                add_missing_servers(link);
                wait_queue_wake(&link->polled);

                if (server->is_own && server == link->primary)
                        standby_supervise(link, &connection);
                else if (server->is_own)
                        retire_if_replaced(server);

                /* After a failover or a restart, a name may lead to another server. */
                if (!is_usable && resolver_move_on(link, &server->endpoint, &server->address))
                        connection_done(&connection);
        }

        LIST_REMOVE(server, entry);
        choose_primary(link);
        add_missing_servers(link);
}

static bool has_server(const Link *link, const char *host) {
        const Server *server;

        LIST_FOREACH(server, &link->servers, entry)
                if (has_host(server, host))
                        return true;
        return false;
}

Server *servers_find(const Link *link, const char *number) {
        Server *server;

        LIST_FOREACH(server, &link->servers, entry)
                if (streq(server->number.text, number))
                        return server;
        return NULL;
}

static void add_missing_servers(Link *link) {
        static size_t count;
        auto_json json_t *hosts = wanted_hosts(link);

        for_each_text(host, hosts) {
                Server *server = has_server(link, host) ? NULL : malloc(sizeof(Server));

                if (server && task_spawn(watch, server, NULL) >= 0) {
                        *server = (Server) { .link = link,
                                             .endpoint = endpoint_parse(host, DATABASE_PORT),
                                             .is_own = streq(host, OWN_HOST) &&
                                                       file_exists(HOSTS_DATABASE_FLAG) };
                        text_set(server->number.text, "%zu", count++);
                        LIST_INSERT_HEAD(&link->servers, server, entry);
                } else
                        free(server);
        }
}

int servers_start(Link *link) {
        link->directory =
                json_load_file(DIRECTORY_FILE, 0, NULL) ?: json_incref(field(link->member, "directory"));

        int r = load_cas(link);
        if (r >= 0)
                add_missing_servers(link);
        return r;
}

const Server *servers_await_primary(Link *link, usec_t deadline) {
        while (!link->primary && wait_queue_wait(&link->polled, deadline) >= 0)
                continue;
        return link->primary;
}

const char *node_address(Link *link, const char *node) {
        for (usec_t deadline = after(2 * INTERVAL);
             !address_of(link, node) && wait_queue_wait(&link->polled, deadline) >= 0;)
                continue;
        return address_of(link, node);
}
