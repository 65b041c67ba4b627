/* probe.c: see probe.h. */
#include "link/probe.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/db/connection.h"
#include "link/database.h"
#include "link/standby.h"

#define DIRECTORY_FILE LINK_STATE "/directory.json"
#define TRUSTED_FILE LINK_STATE "/database-cas.pem"
#define OWN_HOST "127.0.0.1"
#define INTERVAL SEC

static const char *address_of(const Link *link, const char *node) {
        return node ? field_text(field(link->directory, "nodes"), node) : NULL;
}

static json_t *wanted_hosts(const Link *link) {
        const json_t *directory = link->directory;
        json_t *hosts = json_array(), *address;
        const char *node;

        if (file_exists(HOSTS_DATABASE_FLAG))
                json_array_append_new(hosts, json_string(OWN_HOST));
        json_array_extend(hosts, field(directory, "database_hosts"));

        /* A node that was away may not know which other has been promoted since. */
        json_object_foreach(field(directory, "nodes"), node, address)
                if (rack_is_remote(node) &&
                    (field_is(directory, "primary_node", node) || field_is(directory, "standby_node", node) ||
                     (!link->primary && field(directory, "primary_node"))))
                        json_array_append(hosts, address);
        return hosts;
}

static bool is_for(const Probe *probe, const char *host) {
        Endpoint endpoint = endpoint_parse(host, DATABASE_PORT);

        return streq(endpoint.host, probe->endpoint.host) && endpoint.port == probe->endpoint.port;
}

static bool is_wanted(const Probe *probe) {
        auto_json json_t *hosts = wanted_hosts(probe->link);

        for_each_text(host, hosts)
                if (is_for(probe, host))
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

/* At the start every server is heard first, so that one which was replaced meanwhile is never used. */
static void choose(Link *link) {
        const Probe *best = NULL, *probe;

        LIST_FOREACH(probe, &link->probes, entry) {
                if (!probe->has_looked && !link->primary && !link->has_chosen)
                        return;
                if (probe->is_writable && probe->epoch >= field_int(link->directory, "epoch") &&
                    (!best || probe->epoch > best->epoch ||
                     (probe->epoch == best->epoch && probe == link->primary)))
                        best = probe;
        }

        link->has_chosen = true;
        if (best == link->primary)
                return;

        if (best)
                log_info("The database is at %s", best->endpoint.host);
        else
                log_warning("No database server answers and takes writes");
        link->primary = best;
        database_cut_tunnels(link);
}

static int connect_to(Probe *probe, Connection *connection) {
        int r = endpoint_resolve(&probe->endpoint, &probe->address);
        char options[1024];

        text_set(
                options,
                "host=%s hostaddr=%s port=%d dbname=space user=space-link gssencmode=disable sslmode=verify-full "
                "sslrootcert=" TRUSTED_FILE " sslcert=" RACK_RUNTIME "/space-link.pem sslkey=" RACK_RUNTIME
                "/space-link.pem "
                "keepalives_idle=2 keepalives_interval=1 keepalives_count=3 tcp_user_timeout=5000",
                probe->endpoint.host, probe->address.text, probe->endpoint.port);
        return r < 0 ? r : connection_open_with(options, after(DIAL_TIMEOUT), connection);
}

static void look(Probe *probe, Connection *connection) {
        auto_json json_t *rows = NULL;

        int r = connection->server ? 0 : connect_to(probe, connection);
        if (r >= 0)
                r = connection_run(
                        connection,
                        SQL("SELECT to_jsonb(rack_directory) AS directory, pg_is_in_recovery() AS is_standby FROM rack_directory"),
                        &rows);
        if (r < 0)
                connection_done(connection);

        json_t *row = json_array_get(rows, 0), *directory = field(row, "directory");
        probe->has_looked = true;
        probe->is_writable = directory && !field_bool(row, "is_standby");
        probe->epoch = field_int(directory, "epoch");
        if (probe->is_writable && probe->epoch >= field_int(probe->link->directory, "epoch"))
                take_directory(probe->link, directory);
}

/* A server that was replaced must not go on taking writes. A standby of it, or one that is not wanted any
 * more, goes the same way. */
static void retire_if_replaced(const Probe *probe) {
        const Link *link = probe->link;
        auto_reply IpcReply reply = {};
        Fault fault = {};

        if (!link->primary || link->primary == probe ||
            field_is(link->directory, "primary_node", rack_own_node()) ||
            field_is(link->directory, "standby_node", rack_own_node()))
                return;

        log_warning("This node's database server has been replaced, and is retired");
        if (ipc_call_once(ADMIN_ADDRESS, ADMIN_METHOD("RetireDatabase"), json_object(), after(MINUTE), &reply,
                          &fault) < 0)
                log_warning("Cannot retire it: %s", fault.message);
}

static void add_missing(Link *link);

static void watch(void *userdata) {
        auto_free Probe *probe = userdata;
        auto_cleanup(connection_done) Connection connection = {};
        Link *link = probe->link;

        for (; is_wanted(probe); task_sleep(INTERVAL)) {
                look(probe, &connection);
                choose(link);
                add_missing(link);
                wait_queue_wake(&link->looked);

                if (probe->is_own && probe == link->primary)
                        standby_supervise(link, &connection);
                else if (probe->is_own)
                        retire_if_replaced(probe);
        }

        LIST_REMOVE(probe, entry);
        choose(link);
        add_missing(link);
}

static bool has_probe(const Link *link, const char *host) {
        const Probe *probe;

        LIST_FOREACH(probe, &link->probes, entry)
                if (is_for(probe, host))
                        return true;
        return false;
}

static void add_missing(Link *link) {
        auto_json json_t *hosts = wanted_hosts(link);

        for_each_text(host, hosts) {
                Probe *probe = has_probe(link, host) ? NULL : malloc(sizeof(Probe));

                if (probe && task_spawn(watch, probe, NULL) >= 0) {
                        *probe = (Probe) { .link = link,
                                           .endpoint = endpoint_parse(host, DATABASE_PORT),
                                           .is_own = streq(host, OWN_HOST) };
                        LIST_INSERT_HEAD(&link->probes, probe, entry);
                } else
                        free(probe);
        }
}

int probes_start(Link *link) {
        link->directory =
                json_load_file(DIRECTORY_FILE, 0, NULL) ?: json_incref(field(link->member, "directory"));

        int r = write_trusted(link);
        if (r >= 0)
                add_missing(link);
        return r;
}

const Probe *probes_await_primary(Link *link, usec_t deadline) {
        while (!link->primary && wait_queue_wait(&link->looked, deadline) >= 0)
                continue;
        return link->primary;
}

const char *probes_find_node(Link *link, const char *node) {
        for (usec_t deadline = after(2 * INTERVAL);
             !address_of(link, node) && wait_queue_wait(&link->looked, deadline) >= 0;)
                continue;
        return address_of(link, node);
}
