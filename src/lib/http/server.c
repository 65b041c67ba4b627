/* server.c: see server.h.
 *
 * libmicrohttpd calls on_request() for the headers, for each piece of the body and once more after it, and
 * takes a response only at the first or the last of those. While the task has not decided, the connection is
 * suspended. A refusal in mid-body has no such moment, so it is written to the socket directly. */
#include "lib/http/server.h"

#include <ctype.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include "lib/base/encoding.h"
#include "lib/base/peer.h"
#include "lib/base/recent.h"
#include "lib/task/budget.h"
#include "lib/task/fair_queue.h"

#define CONNECTIONS_MAX 8192
#define CONNECTIONS_SPARE                                                                                    \
        64 /* Kept free while an anonymous connection can give way, since closing takes a turn. */
#define ANONYMOUS_CONNECTIONS_MAX 2048
#define ANONYMOUS_KEPT_ALIVE_MAX                                                                             \
        128                          /* An address that has more gets "Connection: close" with its answers.  \
                                      */
#define CONNECTION_MEMORY (32 * KIB) /* Also bounds the headers. */
#define ORGANIZATIONS_BUDGET (256 * MIB)
#define ANONYMOUS_BUDGET (32 * MIB)
#define BODY_VALUES_CHARGED 65536 /* No body with more is parsed. */
#define DISCARD_MAX                                                                                          \
        (2 * MIB) /* Of a body that nobody wants; beyond it the connection is not worth keeping. */
#define STREAM_BACKLOG (64 * KIB)
#define SIZED_BLOCK (256 * KIB)
#define FORM_BUFFER_SIZE (32 * KIB) /* Also bounds the headers of a part. */
#define PIECE_BACKLOG (256 * KIB)

#define STALL_TIMEOUT (10 * SEC)
#define TRANSFER_TIMEOUT (2 * MINUTE)
#define KEEP_ALIVE_TIMEOUT                                                                                   \
        (330 * SEC)              /* Longer than clients keep theirs, so that they are the ones to close. */
#define LINGER_TIMEOUT (5 * SEC) /* A close while the client still sends would destroy the refusal. */

typedef struct Server {
        struct MHD_Daemon *daemon;
        sd_event_source *timer;
        void (*handler)(HttpRequest *request, void *userdata);
        void *userdata;
        size_t n_connections;
        FairQueue
                anonymous; /* Connections by address: first the idle ones, then the others from the oldest. */
} Server;

/* All listeners share these. */
static Budget organizations_budget = { .size = ORGANIZATIONS_BUDGET },
              anonymous_budget = { .size = ANONYMOUS_BUDGET };

/* The hashes of credentials that were admitted before. They prove nothing, and only spare a request the
 * anonymous clients' queues while its credential is checked again. */
static RecentSet familiar_credentials;

typedef struct Connection {
        Server *server;
        struct MHD_Connection *mhd;
        int fd;
        Name peer;
        FairEntry anonymous; /* In the server's queue, unless the latest request that got an answer was
                                admitted. */
        HttpRequest *request;
        HttpRequest *upgraded; /* The request that has taken over the socket. */
        char *target;          /* Of the request whose headers are coming. */
        sd_event_source *timer, *hangup;
        bool suspended;
        bool awaits_headers; /* A timeout now is the client's stall, and gets an answer. */
        bool refused;        /* The answer is written; what still comes is thrown away. */
} Connection;

typedef enum BodyState {
        BODY_UNDECIDED,
        BODY_WANTED,   /* The task waits for it, or has answered without it. */
        BODY_ARRIVING, /* libmicrohttpd has been told to go on. */
        BODY_COMPLETE,
} BodyState;

struct HttpRequest {
        Server *server;
        Connection *connection; /* NULL once libmicrohttpd is done with it. */
        Task *task;             /* NULL once the handler has returned. */
        char *method, *path, *target;
        json_t *headers, *header_lines, *query, *response_headers;
        bool stalled, path_invalid;

        Name peer;
        Digest credentials; /* Empty if it has none. */
        bool is_admitted;
        AnonymousClient client;
        Account account;
        Charge body_charge, reply_charge;

        BodyState body_state;
        Buffer body;
        size_t body_limit;
        usec_t body_deadline;
        int body_error;
        bool body_in_pieces;
        struct MHD_PostProcessor *form;
        json_t *form_parts; /* Borrowed, while a piece is parsed. */
        uint64_t form_offset;
        char *form_part;

        unsigned status;
        bool is_stream, is_cut_short;
        int64_t stream_size;
        Buffer output;
        int file; /* The response's body, if it is not the output. */

        struct MHD_UpgradeResponseHandle *upgrade;
        Connection *upgraded;
};

static void drop_body(HttpRequest *request) {
        charge_release(&request->body_charge);
        buffer_done(&request->body);
}

static void request_release(HttpRequest *request) {
        if (request->connection || request->task)
                return;

        drop_body(request);
        charge_release(&request->reply_charge);
        buffer_done(&request->output);
        fd_close(&request->file);
        json_decref(request->headers);
        json_decref(request->header_lines);
        free(request->target);
        free(request->form_part);
        json_decref(request->query);
        json_decref(request->response_headers);
        free(request->method);
        free(request->path);
        free(request);
}

static void set_timeout(Connection *connection, usec_t deadline) {
        sd_event_source_set_time(connection->timer, (uint64_t) deadline);
        sd_event_source_set_enabled(connection->timer, deadline == NEVER ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

static enum MHD_Result suspend(Connection *connection) {
        set_timeout(connection, NEVER);
        /* The chunks of a body that were read already come all the same. A second suspend would corrupt
         * libmicrohttpd's list, and other connections would never be resumed. */
        if (!connection->suspended)
                MHD_suspend_connection(connection->mhd);
        connection->suspended = true;
        return MHD_YES;
}

static void resume(Connection *connection) {
        if (connection && connection->suspended) {
                connection->suspended = false;
                MHD_resume_connection(connection->mhd);
        }
}

static void detach_request(Connection *connection) {
        HttpRequest *request = TAKE_PTR(connection->request);

        connection->hangup = sd_event_source_disable_unref(connection->hangup);
        if (!request)
                return;

        /* It points into the connection's headers. */
        request->form_parts = NULL;
        if (request->form)
                (void) MHD_destroy_post_processor(TAKE_PTR(request->form));
        request->connection = NULL;
        task_wake(request->task);
        request_release(request);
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

static void run_handler(void *userdata) {
        HttpRequest *request = userdata;

        request->credentials = hash_credentials(request);
        task_set_account(request->task, &request->account);
        if (!recent_has(&familiar_credentials, request->credentials.text))
                task_set_anonymous_client(request->task, &request->client);

        request->server->handler(request, request->server->userdata);
        if (!request->is_admitted &&
            (request->status == MHD_HTTP_UNAUTHORIZED || request->status == MHD_HTTP_FORBIDDEN))
                recent_remove(&familiar_credentials, request->credentials.text);
        if (request->upgraded) {
                fair_queue_leave(&request->upgraded->anonymous);
                request->upgraded->upgraded = NULL;
        }
        if (request->upgrade)
                (void) MHD_upgrade_action(request->upgrade, MHD_UPGRADE_ACTION_CLOSE);
        request->task = NULL;
        if (request->is_stream && request->connection) {
                resume(request->connection);
                set_timeout(request->connection, after(KEEP_ALIVE_TIMEOUT));
        }
        request_release(request);
}

char *http_unescape(const char *text) {
        char *copy = strdup(text ? text : "");

        /* A NUL would cut the text short, and make it pass for something else. No UTF-8 has this byte. */
        for (size_t i = 0, size = copy ? MHD_http_unescape(copy) : 0; i < size; i++)
                if (copy[i] == '\0')
                        copy[i] = '\xff';
        return copy;
}

static enum MHD_Result copy_value(void *object, enum MHD_ValueKind kind, const char *key, const char *value) {
        auto_free char *name = kind == MHD_HEADER_KIND ? strdup(key) : http_unescape(key);
        auto_free char *text = kind == MHD_HEADER_KIND ? strdup(value ? value : "") : http_unescape(value);

        for (char *p = name; kind == MHD_HEADER_KIND && p && *p; p++)
                *p = (char) tolower((unsigned char) *p);
        return json_object_set_new_nocheck(object, name, json_string_nocheck(text)) < 0 ? MHD_NO : MHD_YES;
}

static json_t *header_line(const char *name, const char *value) {
        return json_pack("[oo]", json_string_nocheck(name), json_string_nocheck(value ? value : ""));
}

static enum MHD_Result copy_line(void *lines, enum MHD_ValueKind, const char *name, const char *value) {
        return json_array_append_new(lines, header_line(name, value)) < 0 ? MHD_NO : MHD_YES;
}

static HttpRequest *begin_request(Connection *connection, const char *method, const char *url) {
        HttpRequest *request = malloc(sizeof(HttpRequest));
        if (!request)
                return NULL;

        *request = (HttpRequest) {
                .server = connection->server,
                .connection = connection,
                .method = strdup(method),
                .path = http_unescape(url),
                .target = connection->target ? TAKE_PTR(connection->target) : strdup(url),
                .path_invalid = strstr(url, "%00") || strcasestr(url, "%2f"),
                .headers = json_object(),
                .query = json_object(),
                .header_lines = json_array(),
                .response_headers = json_array(),
                .peer = connection->peer,
                .client.address = request->peer.text,
                .account = { &anonymous_budget, connection->peer },
                .file = -EBADF,
        };
        connection->request = request;
        connection->awaits_headers = false;

        if (!request->method || !request->path || !request->target || !request->headers || !request->query ||
            task_spawn(run_handler, request, &request->task) < 0) {
                detach_request(connection);
                return NULL;
        }
        return request;
}

static void fail_body(HttpRequest *request, int error) {
        request->body_error = error;
        drop_body(request);
        task_wake(request->task);
}

static int on_timeout(sd_event_source *, uint64_t, void *userdata) {
        Connection *connection = userdata;
        HttpRequest *request = connection->request;

        if (connection->awaits_headers) {
                request = begin_request(connection, "", "");
                if (request)
                        request->stalled = true;
        }
        if (request && request->status == 0) {
                fail_body(request, -ETIMEDOUT);
                return 0;
        }

        /* libmicrohttpd sees the socket end, and cleans up. */
        shutdown(connection->fd, SHUT_RDWR);
        return 0;
}

static int on_hangup(sd_event_source *, int, uint32_t, void *userdata) {
        Connection *connection = userdata;

        connection->refused = true;
        shutdown(connection->fd, SHUT_RDWR);
        resume(connection);
        detach_request(connection);
        return 0;
}

static ssize_t read_stream(void *userdata, uint64_t, char *out, size_t max) {
        Connection *connection = userdata;
        HttpRequest *request = connection->request;
        if (!request)
                return MHD_CONTENT_READER_END_WITH_ERROR;

        if (request->output.size == 0) {
                if (request->is_cut_short)
                        return MHD_CONTENT_READER_END_WITH_ERROR;
                if (!request->task)
                        return MHD_CONTENT_READER_END_OF_STREAM;
                suspend(connection);
                return 0;
        }

        bool was_congested = http_stream_congested(request);
        size_t size = MIN(max, request->output.size);
        memcpy(out, buffer_data(&request->output), size);
        buffer_consume(&request->output, size);
        if (was_congested && !http_stream_congested(request))
                task_wake(request->task);
        return (ssize_t) size;
}

/* A suspended connection does not notice that its client has left. */
static void watch_hangup(Connection *connection) {
        if (!connection->hangup)
                (void) sd_event_add_io(task_event(), &connection->hangup, connection->fd, EPOLLRDHUP,
                                       on_hangup, connection);
}

static void on_upgrade(void *userdata, struct MHD_Connection *, void *, const char *early, size_t size, int,
                       struct MHD_UpgradeResponseHandle *handle) {
        Connection *connection = userdata;
        HttpRequest *request = connection->request;

        if (!request || buffer_append(&request->output, early, size) < 0) {
                (void) MHD_upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
                return;
        }

        set_timeout(connection, NEVER);
        request->upgrade = handle;
        request->upgraded = connection;
        connection->upgraded = request;
        detach_request(connection);
}

static struct MHD_Response *make_file_response(HttpRequest *request) {
        struct stat status;
        struct MHD_Response *response =
                fstat(request->file, &status) < 0
                        ? NULL
                        : MHD_create_response_from_fd64((uint64_t) status.st_size, request->file);

        if (response)
                request->file = -EBADF;
        return response;
}

static struct MHD_Response *make_response(Connection *connection, HttpRequest *request) {
        if (request->file >= 0)
                return make_file_response(request);
        if (request->status == MHD_HTTP_SWITCHING_PROTOCOLS)
                return MHD_create_response_for_upgrade(on_upgrade, connection);
        if (!request->is_stream)
                return MHD_create_response_from_buffer_copy(request->output.size,
                                                            buffer_data(&request->output));
        if (request->stream_size < 0)
                return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 4 * KIB, read_stream, connection,
                                                         NULL);
        return MHD_create_response_from_callback((uint64_t) request->stream_size,
                                                 CLAMP((size_t) request->stream_size, 1, SIZED_BLOCK),
                                                 read_stream, connection, NULL);
}

static enum MHD_Result queue_response(Connection *connection, HttpRequest *request) {
        struct MHD_Response *response = make_response(connection, request);
        if (!response)
                return MHD_NO;

        for_each_item(line, request->response_headers)
                MHD_add_response_header(response, line_name(line), line_value(line));
        if (!request->is_admitted && request->status != MHD_HTTP_SWITCHING_PROTOCOLS &&
            fair_queue_count(&connection->server->anonymous, connection->peer.text) >
                    ANONYMOUS_KEPT_ALIVE_MAX)
                MHD_add_response_header(response, "Connection", "close");

        if (request->is_stream)
                watch_hangup(connection);
        else
                buffer_done(&request->output);
        set_timeout(connection, request->is_stream ? NEVER : after(TRANSFER_TIMEOUT));

        enum MHD_Result result = MHD_queue_response(connection->mhd, request->status, response);
        MHD_destroy_response(response);
        return result;
}

static void take_body(HttpRequest *request, const char *data, size_t size) {
        if (request->status != 0 || request->body_error < 0)
                return;

        if (size > request->body_limit - request->body.size)
                fail_body(request, -EMSGSIZE);
        else if ((!request->body_in_pieces &&
                  charge_resize(&request->body_charge, request->body.size + size) < 0) ||
                 buffer_append(&request->body, data, size) < 0)
                fail_body(request, -ENOBUFS);
}

/* A body in pieces is never refused for lack of memory. Its pieces get smaller instead. */
static bool has_room_for_piece(HttpRequest *request) {
        return request->body.size < PIECE_BACKLOG &&
               charge_resize(&request->body_charge, request->body.size) >= 0;
}

int64_t http_body_length(const HttpRequest *request) {
        const char *text = http_header(request, "content-length");
        int64_t length = 0;

        if (http_header(request, "transfer-encoding") ||
            (text && parse_decimal(text, INT64_MAX, &length) < 0))
                return INT64_MAX;
        return length;
}

static enum MHD_Result on_headers(Connection *connection, const char *method, const char *url) {
        HttpRequest *request = begin_request(connection, method, url);
        if (!request)
                return MHD_NO;

        MHD_get_connection_values(connection->mhd, MHD_HEADER_KIND, copy_value, request->headers);
        MHD_get_connection_values(connection->mhd, MHD_HEADER_KIND, copy_line, request->header_lines);
        MHD_get_connection_values(connection->mhd, MHD_GET_ARGUMENT_KIND, copy_value, request->query);
        if (http_body_length(request) > 0)
                return suspend(connection);

        request->body_state = BODY_COMPLETE;
        return MHD_YES;
}

static Connection *connection_of(struct MHD_Connection *mhd) {
        return MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/* Takes what still comes of a refused request, and closes the connection at its end. libmicrohttpd would ask
 * for a response without pause, and never look at the socket again. */
static enum MHD_Result discard(HttpRequest *request, size_t taken) {
        if (!request || (taken == 0 && request->body_state >= BODY_ARRIVING))
                return MHD_NO;

        request->body_state = BODY_ARRIVING;
        return MHD_YES;
}

static enum MHD_Result on_request(void *, struct MHD_Connection *mhd, const char *url, const char *method,
                                  const char *, const char *data, size_t *size, void **) {
        Connection *connection = connection_of(mhd);
        size_t taken = *size;

        *size = 0;
        if (!connection)
                return MHD_NO;
        if (connection->refused)
                return discard(connection->request, taken);

        HttpRequest *request = connection->request;
        if (!request)
                return on_headers(connection, method, url);
        if (request->stalled)
                return MHD_NO;

        if (request->body_state == BODY_WANTED || taken > 0) {
                if (request->body_state == BODY_WANTED)
                        request->body_deadline = after(TRANSFER_TIMEOUT);
                request->body_state = BODY_ARRIVING;
                if (taken > 0)
                        take_body(request, data, taken);

                if (request->body_in_pieces && request->status == 0) {
                        task_wake(request->task);
                        set_timeout(connection, after(TRANSFER_TIMEOUT));
                        return has_room_for_piece(request) ? MHD_YES : suspend(connection);
                }

                usec_t stall = after(STALL_TIMEOUT);
                set_timeout(connection, MIN(stall, request->body_deadline));
                return MHD_YES;
        }

        request->body_state = BODY_COMPLETE;
        task_wake(request->task);
        return request->status == 0 ? suspend(connection) : queue_response(connection, request);
}

static void cut_connection(Connection *connection) {
        HttpRequest *request = connection->request ?: connection->upgraded;

        fair_queue_leave(&connection->anonymous);
        if (request)
                http_cut(request);
        else
                on_hangup(NULL, -EBADF, 0, connection);
}

/* Puts the connection last among those of its address, and makes room for it if need be. */
static void become_anonymous(Connection *connection) {
        Server *server = connection->server;
        bool is_crowded = server->anonymous.size >= ANONYMOUS_CONNECTIONS_MAX ||
                          server->n_connections > CONNECTIONS_MAX - CONNECTIONS_SPARE;

        if (is_crowded && !connection->anonymous.line && server->anonymous.size >= CONNECTIONS_SPARE / 2)
                cut_connection(fair_queue_take_from_longest(&server->anonymous));
        if (fair_queue_join(&server->anonymous, &connection->anonymous, connection->peer.text, connection) <
            0)
                cut_connection(connection);
}

static void *on_request_line(void *, const char *target, struct MHD_Connection *mhd) {
        Connection *connection = connection_of(mhd);

        if (connection) {
                free(connection->target);
                connection->target = strdup(target);
        }

        if (connection && !connection->awaits_headers && !connection->request && !connection->refused) {
                if (connection->anonymous.line)
                        become_anonymous(connection);
                connection->awaits_headers = true;
                set_timeout(connection, after(STALL_TIMEOUT));
        }
        return NULL;
}

static void on_completed(void *, struct MHD_Connection *mhd, void **, enum MHD_RequestTerminationCode) {
        Connection *connection = connection_of(mhd);
        if (!connection)
                return;

        if (connection->request && !connection->request->is_admitted) {
                become_anonymous(connection);
                fair_queue_move_to_front(&connection->anonymous);
        }
        detach_request(connection);
        connection->awaits_headers = false;
        set_timeout(connection, after(connection->refused ? LINGER_TIMEOUT : KEEP_ALIVE_TIMEOUT));
}

static void on_connection(void *server, struct MHD_Connection *mhd, void **context,
                          enum MHD_ConnectionNotificationCode code) {
        auto_free Connection *connection = TAKE_PTR(*context);

        if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
                if (connection) {
                        detach_request(connection);
                        if (connection->upgraded)
                                connection->upgraded->upgraded = NULL;
                        fair_queue_leave(&connection->anonymous);
                        connection->server->n_connections--;
                        sd_event_source_disable_unref(connection->timer);
                        free(connection->target);
                }
                return;
        }

        int fd = MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        connection = malloc(sizeof(Connection));
        if (connection)
                *connection = (Connection) { .server = server,
                                             .mhd = mhd,
                                             .fd = fd,
                                             .peer = peer_address(fd),
                                             .awaits_headers = true };
        if (!connection ||
            sd_event_add_time(task_event(), &connection->timer, CLOCK_MONOTONIC,
                              (uint64_t) after(STALL_TIMEOUT), 0, on_timeout, connection) < 0) {
                shutdown(fd, SHUT_RDWR);
                return;
        }

        /* So that a slow reader holds its process back, and not megabytes in the kernel. */
        (void) setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int) { 2 * STREAM_BACKLOG }, sizeof(int));
        connection->server->n_connections++;
        become_anonymous(connection);
        *context = TAKE_PTR(connection);
}

static size_t keep_escaped(void *, struct MHD_Connection *, char *text) {
        return strlen(text);
}

static int run_daemon(Server *server) {
        uint64_t timeout_msec;

        MHD_run(server->daemon);

        /* It may have work left that no descriptor will announce. */
        if (MHD_get_timeout64(server->daemon, &timeout_msec) == MHD_YES) {
                sd_event_source_set_time(server->timer, (uint64_t) after((usec_t) timeout_msec * MSEC));
                sd_event_source_set_enabled(server->timer, SD_EVENT_ONESHOT);
        }
        return 0;
}

static int on_daemon_ready(sd_event_source *, int, uint32_t, void *server) {
        return run_daemon(server);
}

static int on_daemon_timer(sd_event_source *, uint64_t, void *server) {
        return run_daemon(server);
}

int http_serve(int listener, void (*handler)(HttpRequest *request, void *userdata), void *userdata) {
        /* It lives as long as the process. */
        Server *server = malloc(sizeof(Server));
        if (!server)
                return -ENOMEM;

        *server = (Server) { .handler = handler, .userdata = userdata };
        /* clang-format off */
        server->daemon = MHD_start_daemon(
                MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_ALLOW_UPGRADE, 0, NULL, NULL, on_request, NULL,
                MHD_OPTION_LISTEN_SOCKET, listener,
                MHD_OPTION_CONNECTION_LIMIT, (unsigned) CONNECTIONS_MAX,
                MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY,
                MHD_OPTION_CLIENT_DISCIPLINE_LVL, 1,
                MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
                MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL,
                MHD_OPTION_URI_LOG_CALLBACK, on_request_line, NULL,
                MHD_OPTION_UNESCAPE_CALLBACK, keep_escaped, NULL,
                MHD_OPTION_END);
        /* clang-format on */
        if (!server->daemon) {
                free(server);
                return -EIO;
        }

        int r = sd_event_add_time(task_event(), &server->timer, CLOCK_MONOTONIC, 0, 1, on_daemon_timer,
                                  server);
        if (r < 0)
                return r;
        return sd_event_add_io(task_event(), NULL,
                               MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                               EPOLLIN, on_daemon_ready, server);
}

bool http_stalled(const HttpRequest *request) {
        return request->stalled;
}

const char *http_peer(const HttpRequest *request) {
        return request->peer.text;
}

void http_admit(HttpRequest *request, const char *organization) {
        Connection *connection = request->connection ?: request->upgraded;

        request->is_admitted = true;
        request->account.budget = &organizations_budget;
        text_set(request->account.owner.text, "%s", organization);
        task_set_anonymous_client(request->task, NULL);
        if (request->credentials.text[0])
                recent_add(&familiar_credentials, request->credentials.text);
        if (connection)
                fair_queue_leave(&connection->anonymous);
}

bool http_is_admitted(const HttpRequest *request) {
        return request->is_admitted;
}

void http_cut(HttpRequest *request) {
        request->client.is_cut_off = true;
        fail_body(request, -ECONNRESET);
        if (request->upgraded)
                shutdown(request->upgraded->fd, SHUT_RDWR);
        else if (request->connection)
                on_hangup(NULL, -EBADF, 0, request->connection);
}

bool http_is_cut(const HttpRequest *request) {
        return request->client.is_cut_off;
}

const char *http_method(const HttpRequest *request) {
        return request->method;
}

const char *http_path(const HttpRequest *request) {
        return request->path_invalid ? NULL : request->path;
}

const char *http_target(const HttpRequest *request) {
        return request->target;
}

const json_t *http_header_lines(const HttpRequest *request) {
        return request->header_lines;
}

bool http_header_lists(const HttpRequest *request, const char *name, const char *token) {
        return token_is_listed(http_header(request, name), token);
}

const char *http_header(const HttpRequest *request, const char *name) {
        return field_text(request->headers, name);
}

const char *http_query(const HttpRequest *request, const char *name) {
        return field_text(request->query, name);
}

/* The body arrives outside the task, where a charge would not find the account by itself. */
static void charge_body_to_account(HttpRequest *request) {
        if (request->body_charge.size == 0)
                request->body_charge.account = request->account;
}

static void want_body(HttpRequest *request) {
        if (request->body_state == BODY_UNDECIDED)
                request->body_state = BODY_WANTED;
        resume(request->connection);
}

static void hand_over_body(HttpRequest *request, Buffer *ret) {
        *ret = request->body;
        request->body = (Buffer) {};
}

int http_read_piece(HttpRequest *request, Buffer *ret) {
        request->body_in_pieces = true;
        request->body_limit = SIZE_MAX;
        charge_body_to_account(request);

        while (request->body.size == 0 && request->body_state != BODY_COMPLETE && request->body_error == 0) {
                if (!request->connection)
                        return -ECONNRESET;
                want_body(request);
                set_timeout(request->connection, after(TRANSFER_TIMEOUT));
                (void) task_park(NEVER);
        }
        if (request->body_error < 0)
                return request->body_error;

        charge_release(&request->body_charge);
        hand_over_body(request, ret);
        return ret->size > 0;
}

static enum MHD_Result on_form_data(void *userdata, enum MHD_ValueKind, const char *name,
                                    const char *filename, const char *, const char *, const char *data,
                                    uint64_t offset, size_t size) {
        HttpRequest *request = userdata;
        const char *part = filename ? filename : "";

        if (!request->form_parts)
                return MHD_NO;

        /* A part can be announced with no data, and then come again from its start. */
        if (offset == 0 && (request->form_offset > 0 || !streq(request->form_part, part))) {
                free(request->form_part);
                request->form_part = strdup(part);
                if (json_array_append_new(request->form_parts,
                                          json_pack("{so so}", "name", json_string_nocheck(name ? name : ""),
                                                    "filename", json_string_nocheck(part))) < 0)
                        return MHD_NO;
        }
        request->form_offset = offset + size;
        return size > 0 && json_array_append_new(request->form_parts, json_stringn_nocheck(data, size)) < 0
                       ? MHD_NO
                       : MHD_YES;
}

int http_parse_form(HttpRequest *request, const Buffer *piece, json_t *parts) {
        if (!request->connection)
                return -ECONNRESET;
        if (!request->form)
                request->form = MHD_create_post_processor(request->connection->mhd, FORM_BUFFER_SIZE,
                                                          on_form_data, request);
        if (!request->form)
                return -EBADMSG;

        request->form_parts = parts;
        enum MHD_Result result = piece ? MHD_post_process(request->form, buffer_data(piece), piece->size)
                                       : MHD_destroy_post_processor(TAKE_PTR(request->form));
        request->form_parts = NULL;
        return result == MHD_YES ? 0 : -EBADMSG;
}

const char *http_bearer_token(const HttpRequest *request) {
        const char *header = http_header(request, "authorization");
        if (!header || strncasecmp(header, "Bearer ", 7) != 0)
                return NULL;
        return header + 7 + strspn(header + 7, " ");
}

int http_read_body(HttpRequest *request, size_t limit, Buffer *ret) {
        if (!http_header(request, "transfer-encoding") && http_body_length(request) > (int64_t) limit)
                return request->body_error = -EMSGSIZE;

        request->body_limit = limit;
        charge_body_to_account(request);
        if (request->body_state == BODY_UNDECIDED)
                want_body(request);
        while (request->body_state != BODY_COMPLETE && request->body_error == 0) {
                if (!request->connection)
                        return -ECONNRESET;
                (void) task_park(NEVER);
        }
        if (request->body_error < 0)
                return request->body_error;

        if (charge_resize(&request->body_charge,
                          json_estimate_size(buffer_data(&request->body), request->body.size,
                                             BODY_VALUES_CHARGED)) < 0) {
                drop_body(request);
                return -ENOBUFS;
        }
        hand_over_body(request, ret);
        return 0;
}

void http_add_header(HttpRequest *request, const char *name, const char *value) {
        json_array_append_new(request->response_headers, header_line(name, value));
}

static void refuse_directly(HttpRequest *request) {
        Connection *connection = request->connection;
        auto_buffer Buffer text = {};

        int r = buffer_append_text(&text,
                                   FORMAT("HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Length: %zu\r\n",
                                          request->status, MHD_get_reason_phrase_for(request->status),
                                          request->output.size));
        for_each_item(line, request->response_headers)
                if (r >= 0)
                        r = buffer_printf(&text, "%s: %s\r\n", line_name(line), line_value(line));
        if (r >= 0 && buffer_append_text(&text, "\r\n") >= 0 &&
            buffer_append(&text, buffer_data(&request->output), request->output.size) >= 0)
                (void) buffer_send(&text, connection->fd);

        shutdown(connection->fd, SHUT_WR);
        connection->refused = true;
        resume(connection);
        set_timeout(connection, after(LINGER_TIMEOUT));
}

static void respond(HttpRequest *request, unsigned status, const char *type) {
        request->status = status;
        http_add_header(request, "Content-Type", type);
        if (!request->connection)
                return;

        if (request->body_state != BODY_COMPLETE &&
            (request->body_error < 0 || http_body_length(request) > (int64_t) DISCARD_MAX))
                refuse_directly(request);
        else
                want_body(request);
}

void http_respond(HttpRequest *request, unsigned status, const json_t *body) {
        respond(request,
                buffer_append_json(&request->output, body) < 0 ? MHD_HTTP_INTERNAL_SERVER_ERROR : status,
                "application/json");
}

int http_respond_within_budget(HttpRequest *request, unsigned status, const json_t *body) {
        int r = buffer_append_json(&request->output, body);

        if (r >= 0)
                r = charge_resize(&request->reply_charge, request->output.size);
        if (r < 0)
                buffer_done(&request->output);
        else
                respond(request, status, "application/json");
        return r;
}

void http_respond_text(HttpRequest *request, unsigned status, const char *type, Buffer *text) {
        request->output = *text;
        *text = (Buffer) {};
        respond(request, status, type);
}

void http_respond_empty(HttpRequest *request) {
        respond(request, MHD_HTTP_NO_CONTENT, "application/json");
}

int http_respond_file(HttpRequest *request, const char *type, const char *path) {
        request->file = checked(open(path, O_RDONLY | O_CLOEXEC));
        if (request->file < 0)
                return request->file;

        respond(request, MHD_HTTP_OK, type);
        return 0;
}

void http_stream_begin(HttpRequest *request, unsigned status) {
        http_stream_begin_sized(request, status, -1);
}

void http_stream_begin_sized(HttpRequest *request, unsigned status, int64_t size) {
        request->status = status;
        request->is_stream = true;
        request->stream_size = size;
        want_body(request);
}

int http_upgrade(HttpRequest *request, Buffer *early) {
        request->status = MHD_HTTP_SWITCHING_PROTOCOLS;
        want_body(request);
        while (!request->upgrade) {
                if (!request->connection)
                        return -ECONNRESET;
                (void) task_park(NEVER);
        }

        int r = buffer_append(early, buffer_data(&request->output), request->output.size);
        return r < 0 ? r : request->upgraded ? request->upgraded->fd : -ECONNRESET;
}

void http_watch_client(HttpRequest *request) {
        if (request->connection)
                watch_hangup(request->connection);
}

unsigned http_status(const HttpRequest *request) {
        return request->status;
}

bool http_has_answered(const HttpRequest *request) {
        return request->status != 0;
}

Buffer *http_stream_buffer(HttpRequest *request) {
        return &request->output;
}

void http_stream_flush(HttpRequest *request) {
        resume(request->connection);
}

bool http_stream_congested(const HttpRequest *request) {
        return request->output.size > STREAM_BACKLOG;
}

bool http_client_gone(const HttpRequest *request) {
        return !request->connection;
}

void http_stream_abort(HttpRequest *request) {
        usec_t deadline = after(LINGER_TIMEOUT);

        /* Not even the status may have left yet, and a client without one blames the node. */
        request->is_cut_short = true;
        http_stream_flush(request);
        for (int r = 0; r >= 0 && request->connection;)
                r = task_park(deadline);
        if (request->connection)
                on_hangup(NULL, -EBADF, 0, request->connection);
}

int http_stream_drain(HttpRequest *request, usec_t deadline) {
        int r = 0;

        http_stream_flush(request);
        while (r >= 0 && request->connection && http_stream_congested(request))
                r = task_park(deadline);
        return request->connection ? r : -ECONNRESET;
}
