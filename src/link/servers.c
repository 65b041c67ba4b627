/* servers.c: a task for each PostgreSQL server that might be the rack's, which polls it every second.
 *
 * Each poll reads the view rack_directory: the epoch, the nodes' addresses, and which servers there are. The
 * newest directory is kept on disk, since after a restart it is all that says where to look. It also decides
 * which servers are polled, so that list follows a promotion. */
#include "link/servers.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/db/connection.h"
#include "link/resolver.h"
#include "link/standby.h"
#include "link/tunnel.h"
#include "link/witness.h"

#define DIRECTORY_FILE LINK_STATE "/directory.json"
#define TRUSTED_FILE LINK_STATE "/database-cas.pem"
#define OWN_HOST "127.0.0.1"
#define INTERVAL SEC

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

static bool is_wanted(const Server *server) {
        auto_json json_t *hosts = wanted_hosts(server->link);

        for_each_text(host, hosts)
                if (has_host(server, host))
                        return true;
        return false;
}

static int write_trusted(const Link *link) {
        auto_buffer Buffer text = {};

        int r = file_load(RACK_CA_CERTIFICATE, MIB, &text);
        if (r >= 0)
                r = buffer_printf(&text, "%s\n", field_text_or(link->directory, "database_ca", ""));
        return r < 0 ? r : file_replace(TRUSTED_FILE, buffer_data(&text), 0600, 0);
}

static void take_directory(Link *link, json_t *directory) {
        if (json_equal(link->directory, directory))
                return;

        json_decref(link->directory);
        link->directory = json_incref(directory);

        int r = file_replace_json(DIRECTORY_FILE, directory);
        if (r >= 0)
                r = write_trusted(link);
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
        char options[1024];

        if (server->address.text[0])
                (void) resolver_move_on(server->link, &server->endpoint, &server->address);

        int r = resolver_find(server->link, &server->endpoint, &server->address);
        text_set(options,
                 "host=%s hostaddr=%s port=%d dbname=space user=space-link gssencmode=disable "
                 "ssl_min_protocol_version=TLSv1.3 sslmode=verify-full sslrootcert=" TRUSTED_FILE
                 " sslcert=" RACK_RUNTIME "/space-link.pem sslkey=" RACK_RUNTIME "/space-link.pem "
                 "keepalives_idle=2 keepalives_interval=1 keepalives_count=3 tcp_user_timeout=5000",
                 server->endpoint.host, server->address.text, server->endpoint.port);
        return r < 0 ? r : connection_open_with(options, after(DIAL_TIMEOUT), connection);
}

/* A node that has lost its disks may found an empty rack with the same keys, under the same name. A node that
 * joined that would remove all that it has. A database from an earlier release has no identity until it is
 * migrated. */
static bool check_identity(Server *server, const json_t *directory) {
        const char *own = field_text(server->link->directory, "rack_id"),
                   *found = field_text(directory, "rack_id");
        bool is_foreign = own && found && !streq(own, found);

        if (is_foreign && !server->is_foreign)
                log_warning("The database at %s belongs to another rack (%s, and not %s), and is not used",
                            server->endpoint.host, found, own);
        server->is_foreign |= is_foreign;
        return !is_foreign;
}

static void poll_server(Server *server, Connection *connection) {
        auto_json json_t *rows = NULL;

        int r = connection->server ? 0 : connect_to(server, connection);
        if (r >= 0)
                r = connection_run(
                        connection,
                        SQL("SELECT to_jsonb(rack_directory) AS directory, "
                            " pg_is_in_recovery() AS is_standby, "
                            " (extract(epoch FROM now()) * 1000000)::bigint AS seen_at, "
                            " standby_node IS NOT NULL AND standby_state() = 'in_sync' AS is_in_sync, "
                            " CASE WHEN pg_is_in_recovery() OR primary_node IS NULL THEN 0 "
                            "  ELSE (pg_current_wal_flush_lsn() - '0/0')::bigint END AS wal_position "
                            "FROM rack_directory"),
                        &rows);

        json_t *row = json_array_get(rows, 0), *directory = field(row, "directory");
        server->was_polled = true;
        server->is_writable =
                directory && check_identity(server, directory) && !field_bool(row, "is_standby");
        server->epoch = field_int(directory, "epoch");

        if (server->is_writable && server->epoch >= field_int(server->link->directory, "epoch")) {
                take_directory(server->link, directory);
                witness_observe(server->link, row);
        } else if (r < 0 || !host_is_address(server->endpoint.host)) {
                /* After a failover a name may lead to another server, so it is looked up again. */
                connection_done(connection);
        }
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
                poll_server(server, &connection);
                choose_primary(link);
                add_missing_servers(link);
                wait_queue_wake(&link->polled);

                if (server->is_own && server == link->primary)
                        standby_supervise(link, &connection);
                else if (server->is_own)
                        retire_if_replaced(server);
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

static void add_missing_servers(Link *link) {
        auto_json json_t *hosts = wanted_hosts(link);

        for_each_text(host, hosts) {
                Server *server = has_server(link, host) ? NULL : malloc(sizeof(Server));

                if (server && task_spawn(watch, server, NULL) >= 0) {
                        *server = (Server) { .link = link,
                                             .endpoint = endpoint_parse(host, DATABASE_PORT),
                                             .is_own = streq(host, OWN_HOST) };
                        LIST_INSERT_HEAD(&link->servers, server, entry);
                } else
                        free(server);
        }
}

int servers_start(Link *link) {
        link->directory =
                json_load_file(DIRECTORY_FILE, 0, NULL) ?: json_incref(field(link->member, "directory"));

        int r = write_trusted(link);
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
