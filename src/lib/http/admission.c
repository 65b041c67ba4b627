/* admission.c: keeps a crowd of anonymous clients, or one organization, from taking the server away from the
 * others.
 *
 * A connection is anonymous until a request on it is admitted, and again after one that is not. Anonymous
 * connections stand in a line for each address. When there are too many, the longest line loses its first: an
 * idle connection if it has one, or else its oldest. The other connections stand in a line for each
 * organization, and give way in the same manner, but only when the server is full of them.
 *
 * Memory is shared out in the same spirit, with one budget for all anonymous clients, by address, and one for
 * all organizations. For the loop's time and the semaphores, each organization is a party (see task.h). */
#include "lib/base/monitor.h"
#include "lib/base/recent.h"
#include "lib/http/internal.h"

/* So many connections are kept free, because closing one takes a turn. */
#define CONNECTIONS_SPARE 64
#define ORGANIZATIONS_BUDGET (256 * MIB)
#define ANONYMOUS_BUDGET (32 * MIB)

/* Addresses are cheap, so all of them together get one share of the loop. */
#define ANONYMOUS_PARTY "anonymous"

/* All listeners and loops share these. */
static Budget organizations_budget = { .size = ORGANIZATIONS_BUDGET },
              anonymous_budget = { .size = ANONYMOUS_BUDGET };

/* The hashes of credentials that were admitted before, each with its organization. They prove nothing, and
 * only say in which queues a request waits while its credential is checked again. */
static RecentSet familiar_credentials;

static void cut_connection(Connection *connection) {
        HttpRequest *request = connection->request ?: connection->upgraded;

        fair_queue_leave(&connection->anonymous);
        fair_queue_leave(&connection->admitted);
        if (request)
                http_cut(request);
        else
                connection_abandon(connection);
}

static void make_room(Server *server) {
        bool is_full = server->n_connections > server->limits.connections_max - CONNECTIONS_SPARE;

        if (server->anonymous.size >= CONNECTIONS_SPARE / 2) {
                if (is_full || server->anonymous.size >= server->limits.anonymous_max)
                        cut_connection(fair_queue_take_from_longest(&server->anonymous));
        } else if (server->admitted.size > server->limits.connections_max - CONNECTIONS_SPARE)
                cut_connection(fair_queue_take_from_longest(&server->admitted));
}

/* Puts the connection last among those of its address, and makes room for it if need be. */
static void become_anonymous(Connection *connection) {
        Server *server = connection->server;

        fair_queue_leave(&connection->admitted);
        if (!connection->anonymous.line)
                make_room(server);
        if (fair_queue_join(&server->anonymous, &connection->anonymous, connection->peer.text, connection) <
            0)
                cut_connection(connection);
}

void admission_on_connection(Connection *connection) {
        become_anonymous(connection);
}

/* An anonymous connection that is no longer idle goes to the back of its line. */
void admission_on_request_line(Connection *connection) {
        if (connection->anonymous.line)
                become_anonymous(connection);
}

void admission_on_request_end(Connection *connection) {
        if (connection->request && !connection->request->is_admitted) {
                become_anonymous(connection);
                fair_queue_move_to_front(&connection->anonymous);
        } else if (connection->request)
                fair_queue_move_to_front(&connection->admitted);
}

bool admission_allows_keep_alive(const Connection *connection, const HttpRequest *request) {
        const Server *server = connection->server;

        return request->is_admitted || fair_queue_count(&server->anonymous, connection->peer.text) <=
                                               server->limits.anonymous_kept_alive_max;
}

static Digest hash_credentials(const HttpRequest *request) {
        static const char *const headers[] = { "authorization", "x-api-key", "x-access-token",
                                               "x-space-port-token", "e2b-traffic-access-token" };
        auto_buffer Buffer all = {};

        for (size_t i = 0; i < ELEMENTSOF(headers); i++)
                if (http_header(request, headers[i]))
                        (void) buffer_printf(&all, "%s\n", http_header(request, headers[i]));
        return all.size > 0 ? sha256_hex(buffer_data(&all), all.size) : (Digest) {};
}

/* The task has its party before it starts, so that a burst of requests waits for its turns like all else. */
void admission_on_headers(HttpRequest *request) {
        request->credentials = hash_credentials(request);

        IN_MONITOR;
        task_set_party(request->task,
                       recent_note(&familiar_credentials, request->credentials.text) ?: ANONYMOUS_PARTY);
}

void admission_before_handler(HttpRequest *request) {
        request->account = (Account) { &anonymous_budget, request->peer };
        task_set_account(request->task, &request->account);

        IN_MONITOR;
        if (!recent_has(&familiar_credentials, request->credentials.text))
                task_set_anonymous_client(request->task, &request->client);
}

void admission_after_handler(HttpRequest *request) {
        if (!request->is_admitted &&
            (request->status == MHD_HTTP_UNAUTHORIZED || request->status == MHD_HTTP_FORBIDDEN)) {
                IN_MONITOR;
                recent_remove(&familiar_credentials, request->credentials.text);
        }
        if (request->upgraded) {
                fair_queue_leave(&request->upgraded->anonymous);
                fair_queue_leave(&request->upgraded->admitted);
        }
}

void http_admit(HttpRequest *request, const char *organization) {
        Connection *connection = request->connection ?: request->upgraded;

        request->is_admitted = true;
        request->account.budget = &organizations_budget;
        text_set(request->account.owner.text, "%s", organization);
        task_set_anonymous_client(request->task, NULL);
        task_set_party(request->task, organization);
        if (request->credentials.text[0]) {
                IN_MONITOR;
                recent_add_with_note(&familiar_credentials, request->credentials.text, organization);
        }
        if (connection) {
                fair_queue_leave(&connection->anonymous);
                (void) fair_queue_join(&request->server->admitted, &connection->admitted, organization,
                                       connection);
        }
}

bool http_is_admitted(const HttpRequest *request) {
        return request->is_admitted;
}

void http_cut(HttpRequest *request) {
        request->client.is_cut_off = true;
        body_fail(request, -ECONNRESET);
        if (request->upgraded)
                shutdown(request->upgraded->fd, SHUT_RDWR);
        else if (request->connection)
                connection_abandon(request->connection);
}

bool http_is_cut(const HttpRequest *request) {
        return request->client.is_cut_off;
}
