/* fixture.c: runs the self-test's servers in an unprivileged child, at the far end of a veth pair. */
#include "admin/selftest/fixture.h"

#include <ares.h>
#include <arpa/inet.h>
#include <grp.h>
#include <limits.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "lib/node/network.h"
#include "lib/pki/pair.h"

#define NODE_ADDRESS "203.0.113.249"
#define PREFIX "/29"
#define MESSAGE_MAX 4096
#define CONNECTION_SECONDS 120

typedef struct Server {
        const char *address;
        int type;
        uint16_t port;
} Server;

static const Server servers[] = {
        { FIXTURE_ALLOWED, SOCK_DGRAM, 53 },    { FIXTURE_ALLOWED, SOCK_STREAM, 80 },
        { FIXTURE_ALLOWED, SOCK_STREAM, 443 },  { FIXTURE_FORBIDDEN, SOCK_DGRAM, 7777 },
        { FIXTURE_FORBIDDEN, SOCK_STREAM, 80 }, { FIXTURE_FORBIDDEN, SOCK_STREAM, 443 },
};

static void answer_query(int fd, int heard) {
        uint8_t query[MESSAGE_MAX], *bytes = NULL;
        ares_dns_record_t *message = NULL, *response = NULL;
        struct sockaddr_in peer;
        ares_dns_rr_t *record;
        ares_dns_rec_type_t type;
        const char *name;
        size_t length;

        ssize_t size = recvfrom(fd, query, sizeof(query), 0, (struct sockaddr *) &peer,
                                &(socklen_t) { sizeof(peer) });
        if (size > 0 && !ares_dns_parse(query, (size_t) size, 0, &message) &&
            !ares_dns_record_query_get(message, 0, &name, &type, NULL) && dprintf(heard, "%s\n", name) > 0 &&
            !ares_dns_record_create(&response, ares_dns_record_get_id(message), ARES_FLAG_QR | ARES_FLAG_RA,
                                    ARES_OPCODE_QUERY, ARES_RCODE_NOERROR) &&
            !ares_dns_record_query_add(response, name, type, ARES_CLASS_IN) &&
            !ares_dns_record_rr_add(&record, response, ARES_SECTION_ANSWER, name, ARES_REC_TYPE_A,
                                    ARES_CLASS_IN, 0) &&
            !ares_dns_rr_set_addr(
                    record, ARES_RR_A_ADDR,
                    &(struct in_addr) { inet_addr(startswith(name, "forbidden")  ? FIXTURE_FORBIDDEN
                                                  : startswith(name, "metadata") ? "169.254.169.254"
                                                                                 : FIXTURE_ALLOWED) }) &&
            !ares_dns_write(response, &bytes, &length))
                (void) sendto(fd, bytes, length, 0, (struct sockaddr *) &peer, sizeof(peer));

        ares_free_string(bytes);
        ares_dns_record_destroy(message);
        ares_dns_record_destroy(response);
}

static void echo_datagram(int fd) {
        char data[MESSAGE_MAX];
        struct sockaddr_in peer;

        ssize_t size =
                recvfrom(fd, data, sizeof(data), 0, (struct sockaddr *) &peer, &(socklen_t) { sizeof(peer) });
        if (size > 0)
                (void) sendto(fd, data, (size_t) size, 0, (struct sockaddr *) &peer, sizeof(peer));
}

/* The checks send only requests with no body. */
static void echo_requests(int fd, SSL_CTX *tls, int heard) {
        BIO *socket = BIO_new_socket(fd, BIO_CLOSE),
            *stream = tls ? BIO_push(BIO_new_ssl(tls, false), socket) : socket;
        char request[MESSAGE_MAX];

        for (int size = 0, count; (count = BIO_read(stream, request + size, MESSAGE_MAX - 1 - size)) > 0;) {
                auto_buffer Buffer response = {};

                (void) write_all(heard, request + size, (size_t) count);
                size += count;
                request[size] = '\0';
                if (strstr(request, "\r\n\r\n") &&
                    buffer_printf(&response, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", size,
                                  request) >= 0 &&
                    BIO_write(stream, buffer_data(&response), (int) response.size) > 0)
                        size = 0;
        }
}

static void serve_one(const Server *server, int fd, SSL_CTX *tls, int heard) {
        if (streq(server->address, FIXTURE_FORBIDDEN))
                dprintf(heard, "forbidden\n");
        if (server->port == 53)
                answer_query(fd, heard);
        else if (server->type == SOCK_DGRAM)
                echo_datagram(fd);
        else {
                auto_fd int connection = accept(fd, NULL, NULL);
                if (connection >= 0 && fork() == 0) {
                        alarm(CONNECTION_SECONDS);
                        echo_requests(connection, server->port == 443 ? tls : NULL, heard);
                        _exit(EXIT_SUCCESS);
                }
        }
}

static int open_network(pid_t node, struct pollfd *sockets, Fault *fault) {
        int r = checked(unshare(CLONE_NEWNET));
        if (r >= 0)
                r = RUN_FED(fault,
                            FORMAT("link add inside type veth peer name " SELFTEST_LINK " netns %d\n"
                                   "address add " FIXTURE_ALLOWED PREFIX " dev inside\n"
                                   "address add " FIXTURE_FORBIDDEN PREFIX
                                   " dev inside\nlink set inside up\n",
                                   node),
                            "ip", "-batch", "-");

        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(servers); i++) {
                struct sockaddr_in address = { AF_INET, htons(servers[i].port),
                                               .sin_addr = { inet_addr(servers[i].address) } };

                sockets[i] = (struct pollfd) { socket(AF_INET, servers[i].type, 0), .events = POLLIN };
                if (sockets[i].fd < 0 ||
                    bind(sockets[i].fd, (struct sockaddr *) &address, sizeof(address)) < 0 ||
                    (servers[i].type == SOCK_STREAM && listen(sockets[i].fd, SOMAXCONN) < 0))
                        r = negative_errno();
        }
        return r;
}

/* The child. It writes a Fault to `report` once it serves, or cannot. It closes all of the job's descriptors,
 * since one of them holds the node's lock. */
[[noreturn]] static void run(pid_t node, const Pair *server, int heard, int report) {
        SSL_CTX *tls = SSL_CTX_new(TLS_server_method());
        struct pollfd sockets[ELEMENTSOF(servers)];
        Fault fault = {};

        if (setpgid(0, 0) < 0 || dup2(heard, STDOUT_FILENO) < 0 || dup2(report, STDIN_FILENO) < 0 ||
            close_range(3, UINT_MAX, 0) < 0)
                _exit(EXIT_FAILURE);

        int r = tls && SSL_CTX_use_cert_and_key(tls, server->certificate, server->key, NULL, true)
                        ? open_network(node, sockets, &fault)
                        : -ENOMEM;
        if (r >= 0 && (setgroups(0, NULL) < 0 || setgid(FETCH_ID) < 0 || setuid(FETCH_ID) < 0 ||
                       prctl(PR_SET_PDEATHSIG, SIGKILL) < 0))
                r = negative_errno();
        if (r < 0)
                fault_ensure(&fault, r);
        if (write_all(STDIN_FILENO, &fault, sizeof(fault)) < 0 || r < 0)
                _exit(EXIT_FAILURE);

        signal(SIGCHLD, SIG_IGN);
        while (poll(sockets, ELEMENTSOF(sockets), -1) > 0)
                for (size_t i = 0; i < ELEMENTSOF(servers); i++)
                        if (sockets[i].revents)
                                serve_one(&servers[i], sockets[i].fd, tls, STDOUT_FILENO);
        _exit(EXIT_FAILURE);
}

int fixture_start(Fixture *fixture, Fault *fault) {
        auto_pair Pair ca = {}, server = {};
        pid_t node = getpid();
        int ends[2];

        *fixture = (Fixture) { .heard = memfd_create("heard", MFD_CLOEXEC) };
        if (fixture->heard < 0 || fcntl(fixture->heard, F_SETFL, O_APPEND) < 0 || pipe2(ends, O_CLOEXEC) < 0)
                return negative_errno();

        auto_fd int outcome = ends[0], report = ends[1];
        if (!pair_issue(NULL, &(CertificateSpec) { "SPACE self-test CA", .days_back = 1, .days = 1 }, &ca) ||
            !pair_issue(
                    &ca,
                    &(CertificateSpec) { FIXTURE_DOMAIN, "DNS:*." FIXTURE_DOMAIN, .days_back = 1, .days = 1 },
                    &server) ||
            pair_format(&(Pair) { .certificate = ca.certificate }, NULL, &fixture->ca) < 0)
                return -ENOMEM;

        fixture->pid = fork();
        if (fixture->pid == 0)
                run(node, &server, fixture->heard, report);
        fd_close(&report);
        if (fixture->pid < 0 || read(outcome, fault, sizeof(*fault)) != sizeof(*fault))
                return fail(fault, FAULT_RUNTIME, "the self-test's servers did not start");
        if (fault->kind != FAULT_NONE)
                return FAULTED;

        return RUN_FED(fault,
                       "address add " NODE_ADDRESS PREFIX " dev " SELFTEST_LINK "\nlink set " SELFTEST_LINK
                       " up\n",
                       "ip", "-batch", "-");
}

void fixture_done(Fixture *fixture) {
        /* The link would go with the namespace, but only a moment later. */
        if (fixture->pid > 0) {
                (void) ATTEMPT("ip", "link", "delete", SELFTEST_LINK);
                (void) kill(-fixture->pid, SIGKILL);
                (void) waitpid(fixture->pid, NULL, 0);
        }
        fd_close(&fixture->heard);
        buffer_done(&fixture->ca);
}
