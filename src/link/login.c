/* login.c: dials a server, starts TLS, sends the client's startup packet, and answers the server's requests
 * for authentication. */
#include "link/login.h"

#include <arpa/inet.h>

#include "lib/base/uuid.h"
#include "link/scram.h"

#define LOGIN_MESSAGE_MAX (8 * KIB)
#define LOGIN_MESSAGES_MAX 8

/* What an Authentication message asks for, in its first four bytes. */
enum {
        AUTHENTICATION_OK = 0,
        AUTHENTICATION_SASL = 10,
        AUTHENTICATION_SASL_CONTINUE = 11,
        AUTHENTICATION_SASL_FINAL = 12,
};

typedef struct Login {
        Session *session;
        usec_t deadline;
        Scram scram;
        bool awaits_proof; /* SCRAM has begun, and the server has yet to show that it knows the verifier. */
} Login;

void session_done(Session *session) {
        SSL_free(TAKE_PTR(session->tls));
        fd_close(&session->fd);
        buffer_done(&session->greeting);
}

/* Sends PostgreSQL's SSLRequest, which must come before the TLS handshake. */
static int ask_for_tls(int fd, usec_t deadline, Fault *fault) {
        auto_buffer Buffer request = {};
        char answer = 0;

        int r = buffer_append(&request, "\0\0\0\x08\x04\xd2\x16\x2f", 8);
        if (r >= 0)
                r = task_send(fd, &request, deadline);
        if (r >= 0)
                r = task_read_exactly(fd, &answer, 1, deadline);
        return r < 0 || answer == 'S' ? r : fail(fault, FAULT_UNAVAILABLE, "the server does not offer TLS");
}

static int dial(const Server *server, const char *identity, Login *login, Fault *fault) {
        auto_cleanup(SSL_CTX_freep) SSL_CTX *context = tls_context_new(identity, server->link->database_cas);
        Session *session = login->session;

        int r = session->fd = tcp_connect(server->address.text, server->endpoint.port, login->deadline);
        if (r >= 0)
                r = ask_for_tls(session->fd, login->deadline, fault);
        return r < 0 ? r
                     : tls_start(context, session->fd, server->endpoint.host, login->deadline, &session->tls,
                                 fault);
}

/* A NUL follows the body. */
static int receive(Login *login, char *ret_type, Buffer *body) {
        char header[5];

        int r = tls_receive(login->session->tls, header, sizeof(header), login->deadline);
        if (r < 0)
                return r;

        size_t size = (size_t) wire_number(header + 1) - 4;
        char *room = size <= LOGIN_MESSAGE_MAX ? buffer_reserve(body, size + 1) : NULL;
        if (!room)
                return -EMSGSIZE;

        *ret_type = header[0];
        room[size] = '\0';
        body->size = size;
        return tls_receive(login->session->tls, room, size, login->deadline);
}

static int respond(Login *login, const Buffer *body) {
        auto_buffer Buffer message = {};

        int r = wire_append(&message, 'p', buffer_data(body), body->size);
        return r < 0 ? r : tls_send(login->session->tls, &message, login->deadline);
}

static int begin_scram(Login *login) {
        auto_buffer Buffer first = {}, body = {};

        login->awaits_proof = true;
        int r = scram_begin(&login->scram, "", &first);
        if (r >= 0)
                r = buffer_append(&body, SCRAM_MECHANISM, sizeof(SCRAM_MECHANISM));
        if (r >= 0)
                r = buffer_append(&body, &(uint32_t) { htonl((uint32_t) first.size) }, 4);
        if (r >= 0)
                r = buffer_append(&body, buffer_data(&first), first.size);
        return r < 0 ? r : respond(login, &body);
}

/* Returns 1 once the server has let the session in. */
static int answer_request(Login *login, uint32_t request, const char *data, Fault *fault) {
        auto_buffer Buffer answer = {};

        if (request == AUTHENTICATION_OK && !login->awaits_proof)
                return 1;
        if (!login->scram.password)
                return fail(fault, FAULT_UNAVAILABLE, "the server wants a password, and not a certificate");
        if (!login->awaits_proof)
                return request == AUTHENTICATION_SASL
                               ? begin_scram(login)
                               : fail(fault, FAULT_UNAVAILABLE,
                                      "the server wants another login than scram-sha-256");

        if (request == AUTHENTICATION_SASL_CONTINUE && scram_answer(&login->scram, data, &answer) >= 0)
                return respond(login, &answer);
        if (request != AUTHENTICATION_SASL_FINAL || !scram_verify(&login->scram, data))
                return fail(fault, FAULT_UNAVAILABLE, "the server has not proved that it knows the password");

        login->awaits_proof = false;
        return 0;
}

static int authenticate(Login *login, Fault *fault) {
        for (int i = 0; i < LOGIN_MESSAGES_MAX; i++) {
                auto_buffer Buffer body = {};
                char type;

                int r = receive(login, &type, &body);
                if (r < 0)
                        return r;

                const char *data = buffer_data(&body);
                if (type == 'E')
                        return fail(fault, FAULT_UNAVAILABLE, "%s", wire_error_message(data, body.size));
                if (type == 'R')
                        r = body.size < 4 ? -EBADMSG
                                          : answer_request(login, wire_number(data), data + 4, fault);
                if (r < 0)
                        return r;

                bool is_in = r > 0;
                r = is_in || type != 'R' ? wire_append(&login->session->greeting, type, data, body.size) : 0;
                if (r < 0 || is_in)
                        return r;
        }
        return -EPROTO;
}

int session_open(const Server *server, const char *user, const Startup *startup, Session *session,
                 Fault *fault) {
        bool by_password = server_takes_passwords(server);
        auto_buffer Buffer packet = {};
        Secret nonce = secret_new();
        Login login = { session, after(DIAL_TIMEOUT),
                        .scram = { by_password ? field_text(server->link->passwords, user) : NULL,
                                   .nonce = nonce.text } };

        /* A server that takes passwords may still ask for a certificate, and would not trust the rack's. */
        int r = dial(server, by_password ? NULL : user, &login, fault);
        if (r >= 0)
                r = startup_format(startup, database_role(user, by_password), DATABASE_NAME, &packet);
        if (r >= 0)
                r = tls_send(session->tls, &packet, login.deadline);
        if (r >= 0 && !startup->is_cancel)
                r = authenticate(&login, fault);
        scram_done(&login.scram);
        return r;
}
