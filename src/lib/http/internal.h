/* internal.h: what the files of the HTTP server share. Nothing outside lib/http and its tests includes it. */
#pragma once

#include <microhttpd.h>

#include "lib/base/encoding.h"
#include "lib/http/server.h"
#include "lib/task/budget.h"
#include "lib/task/fair_queue.h"
#include "lib/task/loop.h"

/* A stream that has more than this waiting to be sent is congested. */
#define STREAM_BACKLOG (64 * KIB)

/* From this many connections on, the server batches the answers that are late. */
#define CROWD_SIZE 128

#define TRANSFER_TIMEOUT (2 * MINUTE)
/* This is longer than clients keep an idle connection, so that they are the ones to close it. */
#define KEEP_ALIVE_TIMEOUT (330 * SEC)
/* How long a client gets to read a last answer. A close while it still sends would destroy that answer. */
#define LINGER_TIMEOUT (5 * SEC)

/* The limits that the tests lower, to reach them quickly. */
typedef struct ServerLimits {
        usec_t stall_timeout; /* For all the headers, and between two reads of a body that is wanted whole. */
        size_t anonymous_max; /* Connections. */
        size_t anonymous_kept_alive_max; /* An address that has more gets "Connection: close" with its
                                            answers. */
        size_t connections_max;
} ServerLimits;

typedef struct Server {
        struct MHD_Daemon *daemon;
        sd_event_source *timer;
        HttpHandler handler;
        void *userdata;
        ServerLimits limits;
        /* The loop that accepts reads both. The first counts those that it has sent and that are not here
         * yet. */
        _Atomic size_t n_arriving, n_connections;
        LIST_HEAD(, Connection) late_answers; /* They are resumed together, when the timer below fires. */
        sd_event_source *late_answers_timer;
        /* Anonymous connections by address. Each line has the idle ones first, then the others from the
         * oldest. */
        FairQueue anonymous;
        FairQueue admitted; /* The other connections, by organization and in the same order. */
} Server;

typedef struct Connection {
        Server *server;
        struct MHD_Connection *mhd;
        int fd;
        Name peer;
        FairEntry anonymous; /* In the server's queue, unless its latest request was admitted. */
        FairEntry admitted;  /* In the server's other queue, if it was. */
        HttpRequest *request;
        HttpRequest *upgraded; /* The request that has taken over the socket. */
        char *target;          /* Of the request whose headers are coming. */
        sd_event_source *timer, *hangup;
        bool suspended;
        bool is_late;
        LIST_ENTRY(Connection) late_link;
        bool awaits_headers; /* A timeout now is the client's stall, and gets an answer. */
        bool refused;        /* It is as good as closed, and what still comes is thrown away. */
} Connection;

typedef enum BodyState {
        BODY_UNDECIDED,
        BODY_WANTED,   /* The task waits for it, or has answered without it. */
        BODY_ARRIVING, /* libmicrohttpd has been told to go on. */
        BODY_COMPLETE,
} BodyState;

typedef struct Form {
        struct MHD_PostProcessor *parser;
        json_t *parts;         /* Borrowed, while a piece is parsed. */
        char *name, *filename; /* Of the current part. */
        uint64_t offset;       /* How much of that part has come. */
} Form;

/* A request has two owners, its connection and its task, and is freed when both are done with it. */
struct HttpRequest {
        Server *server;
        Connection *connection; /* NULL once libmicrohttpd is done with it. */
        Task *task;             /* NULL once the handler has returned. */
        char *method, *path, *target;
        json_t *headers, *header_lines, *query, *response_headers;
        bool stalled, path_invalid;
        usec_t began;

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
        Form form;

        unsigned status; /* Zero until the handler has answered. */
        bool is_stream, is_cut_short;
        int64_t stream_size;
        Buffer output;
        int file; /* The response's body, if it is not the output. */

        struct MHD_UpgradeResponseHandle *upgrade;
        Connection *upgraded;
};

/* accept.c */
int http_serve_within(int listener, const ServerLimits *limits, HttpHandler handler, void *userdata);

/* server.c, for the server's own loop. The first takes a Server that has its handler and its limits. */
int server_start(void *userdata);
void server_take(Server *server, int fd, const struct sockaddr *address, socklen_t size);

/* request.c */
HttpRequest *request_begin(Connection *connection, const char *method, const char *url);
void request_copy_headers(HttpRequest *request);
/* Ends the connection's share in its request, if it has one, and wakes the request's task. */
void request_detach(Connection *connection);

/* admission.c */
void admission_on_connection(Connection *connection);
void admission_on_request_line(Connection *connection);
void admission_on_request_end(Connection *connection);
void admission_on_headers(HttpRequest *request);
void admission_before_handler(HttpRequest *request);
void admission_after_handler(HttpRequest *request);
bool admission_allows_keep_alive(const Connection *connection, const HttpRequest *request);

/* body.c */
/* Lets the body come, if that is still undecided, and resumes the connection. */
void body_want(HttpRequest *request);
/* Takes the next bytes of it, of which there may be none yet. */
void body_receive(HttpRequest *request, const char *data, size_t size);
void body_fail(HttpRequest *request, int error);
void body_drop(HttpRequest *request);

/* form.c */
void form_stop(Form *form);
void form_done(Form *form);

/* respond.c */
enum MHD_Result respond_queue(Connection *connection, HttpRequest *request);

/* stream.c */
struct MHD_Response *stream_make_response(Connection *connection, const HttpRequest *request);
struct MHD_Response *upgrade_make_response(Connection *connection);
void stream_after_handler(HttpRequest *request);

/* workarounds.c, which explains each of them. */
void connection_suspend(Connection *connection);
void connection_resume(Connection *connection); /* Accepts NULL. */
void connection_resume_for_answer(Connection *connection, const HttpRequest *request);
int connection_start_timer(Connection *connection);
void connection_set_timeout(Connection *connection, usec_t deadline);
void connection_watch_hangup(Connection *connection);
void connection_abandon(Connection *connection);
void connection_refuse_directly(Connection *connection, const HttpRequest *request);
enum MHD_Result connection_discard(Connection *connection, size_t size);
size_t keep_escaped(void *userdata, struct MHD_Connection *mhd, char *text);
void connection_linger(const Connection *connection);
bool form_part_is_new(const Form *form, const char *name, const char *filename, uint64_t offset);
