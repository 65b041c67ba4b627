/* outside.c: connections to the operator's server. Each asks of it what space-link will: TLS 1.3, a
 * certificate for the host's name, and a login by the role's certificate or by SCRAM. */
#include "admin/rack/outside.h"

#include <sys/mman.h>

#define COMMON_OPTIONS                                                                                       \
        "target_session_attrs=read-write connect_timeout=10 tcp_user_timeout=30000 keepalives_idle=10 "      \
        "gssencmode=disable ssl_min_protocol_version=TLSv1.3 sslmode=verify-full client_encoding=UTF8"
#define ARGUMENTS_MAX 16

DEFINE_CLEANUP(PGresult *, PQclear)

static int describe_hosts(const json_t *target, Buffer *hosts, Buffer *ports) {
        int r = json_array_size(field(target, "hosts")) > 0 ? 0 : -EINVAL;

        for_each_text(text, field(target, "hosts")) {
                Endpoint endpoint = endpoint_parse(text, DATABASE_PORT);
                const char *comma = ports->size > 0 ? "," : "";

                if (r >= 0)
                        r = buffer_printf(hosts, "%s%s", comma, endpoint.host);
                if (r >= 0)
                        r = buffer_printf(ports, "%s%d", comma, endpoint.port);
        }
        return r;
}

static int describe_role(const json_t *target, const char *user, Buffer *out) {
        if (field_bool(target, "by_password"))
                return buffer_printf(out,
                                     COMMON_OPTIONS
                                     " dbname=" DATABASE_NAME
                                     " user=%s sslcertmode=disable require_auth=scram-sha-256,none",
                                     database_role(user, true));
        return buffer_printf(out,
                             COMMON_OPTIONS " dbname=" DATABASE_NAME " user=%s sslcert=" RACK_RUNTIME
                                            "/%s.pem sslkey=" RACK_RUNTIME "/%s.pem",
                             user, user, user);
}

/* libpq says what went wrong with each host, on lines of their own. */
static int fail_with(const char *message, Fault *fault) {
        char text[sizeof(fault->message)];
        size_t length = 0;

        for (; *message && length < sizeof(text) - 1; message++)
                if (!strchr("\n\t ", *message))
                        text[length++] = *message;
                else if (length > 0 && text[length - 1] != ' ' && message[1])
                        text[length++] = ' ';
        return fail(fault, FAULT_PRECONDITION, "%.*s", (int) length, text);
}

static void ignore_notice(void *, const char *) {
}

/* The options are a connection string. The user and the password may be NULL. */
static int connect_with(const json_t *target, const char *options, const char *user, const char *password,
                        PGconn **ret, Fault *fault) {
        auto_fd int ca = checked(memfd_create("ca", MFD_CLOEXEC));
        const char *bundle = field_text_or(target, "ca", "");
        auto_buffer Buffer hosts = {}, ports = {};

        int r = ca < 0 ? ca : write_all(ca, bundle, strlen(bundle));
        if (r >= 0)
                r = describe_hosts(target, &hosts, &ports);
        if (r < 0)
                return fault_explain(fault, r, "use the database's hosts");

        auto_server PGconn *server =
                PQconnectdbParams(ARGV("dbname", "host", "port", "sslrootcert", "user", "password"),
                                  ARGV(options, buffer_data(&hosts), buffer_data(&ports),
                                       FORMAT("/proc/self/fd/%d", ca), user, password),
                                  true);
        if (PQstatus(server) != CONNECTION_OK)
                return fail_with(PQerrorMessage(server), fault);

        PQsetNoticeProcessor(server, ignore_notice, NULL);
        *ret = TAKE_PTR(server);
        return 0;
}

int outside_connect(const json_t *target, const char *user, PGconn **ret, Fault *fault) {
        auto_buffer Buffer options = {};
        Digest password = {};

        int r = describe_role(target, user, &options);

        /* The daemons give options when they log in. With this one, a check can tell that they arrive. */
        if (r >= 0)
                r = buffer_printf(&options, " options='-c enable_seqscan=off -c jit=off'");
        if (r >= 0 && field_bool(target, "by_password"))
                r = fault_explain(fault, member_password(user, &password), "read the rack's key");
        return r < 0 ? r : connect_with(target, buffer_data(&options), NULL, password.text, ret, fault);
}

int outside_connect_master(const json_t *request, const char *database, PGconn **ret, Fault *fault) {
        return connect_with(request, FORMAT(COMMON_OPTIONS " sslcertmode=disable dbname=%s", database),
                            field_text(request, "user"), field_text(request, "password"), ret, fault);
}

int outside_query(PGconn *server, const char *text, json_t *arguments, json_t **ret, Fault *fault) {
        auto_json json_t *owned = arguments;
        auto_free char *value = json_dumps(owned, JSON_COMPACT);
        auto_cleanup(PQclearp) PGresult *result =
                owned ? PQexecParams(server, text, 1, NULL, ARGV(value), NULL, NULL, 0)
                      : PQexec(server, text);

        if (PQresultStatus(result) != PGRES_TUPLES_OK && PQresultStatus(result) != PGRES_COMMAND_OK)
                return fail_with(
                        PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) ?: PQerrorMessage(server), fault);
        if (ret)
                *ret = PQntuples(result) > 0 ? json_loads(PQgetvalue(result, 0, 0), JSON_DECODE_ANY, NULL)
                                             : NULL;
        return 0;
}

/* The password goes to libpq as a service file on standard input, since anyone can read a command line. */
int outside_run(const json_t *target, const PGconn *server, const char *const *argv, Fault *fault) {
        const char *command[ARGUMENTS_MAX + 4] = { "env", "PGSERVICEFILE=/proc/self/fd/0" };
        auto_buffer Buffer options = {};
        size_t count = 2;

        int r = describe_role(target, "postgres", &options);
        if (r >= 0)
                r = buffer_printf(&options,
                                  " service=owner sslrootcert=" SECRET_PATH " host=%s hostaddr=%s port=%s",
                                  PQhost(server), PQhostaddr(server), PQport(server));
        if (r < 0)
                return r;

        while (*argv && count < ARGUMENTS_MAX + 2)
                command[count++] = *argv++;
        command[count] = buffer_data(&options);
        return program_run(&(Program) { .argv = command,
                                        .input = FORMAT("[owner]\npassword=%s\n", PQpass(server)),
                                        .secret = field_text(target, "ca") },
                           fault);
}
