/* peer.c: both ends of a connection between nodes: first the one that serves, then the one that calls. */
#include "link/peer.h"

#include <sys/socket.h>

#include "lib/agent/client.h"
#include "lib/base/uuid.h"
#include "lib/net/relay.h"
#include "link/resolver.h"
#include "link/servers.h"

#define AGENT_TIMEOUT (5 * SEC) /* The caller tries again. */
#define CALL_TIMEOUT (5 * MINUTE)

static int open_agent(const json_t *request, IpcReply *reply, Fault *) {
        auto_agent_link AgentLink agent = AGENT_LINK_INIT;

        int r = agent_connect(&agent, field_text_or(request, "machine", ""), after(AGENT_TIMEOUT));
        return r < 0 ? r : ipc_reply_add_fd(reply, TAKE_FD(agent.fd));
}

static int call_daemon(const json_t *request, IpcReply *reply, Fault *fault) {
        const char *method = field_text(request, "method");
        const char *address = startswith(method, ADMIN_METHOD(""))      ? ADMIN_ADDRESS
                              : streq(method, EGRESS_METHOD("Refresh")) ? EGRESS_ADDRESS
                                                                        : NULL;

        return address ? ipc_call_once(address, method, json_incref(field(request, "parameters")),
                                       after(CALL_TIMEOUT), reply, fault)
                       : -EPERM;
}

static int open_service(const Link *link, const json_t *request, IpcReply *reply, Fault *fault) {
        if (field_is(request, "service", "witness")) {
                reply->body = json_incref(link->testimony);
                return 0;
        }
        if (field_is(request, "service", "agent"))
                return open_agent(request, reply, fault);
        if (field_is(request, "service", "blob"))
                return ipc_call(HOSTD_ADDRESS, HOSTD_METHOD("ReadBlob"), json_pick(request, "id"),
                                after(MINUTE), reply, fault);
        return field_is(request, "service", "call") ? call_daemon(request, reply, fault) : -EOPNOTSUPP;
}

/* The database roles' certificates come from the same CA, so the peer's name must also be the ID of a node in
 * the rack. */
static bool is_member(Link *link, SSL *tls) {
        char name[64] = "";
        Uuid node;

        (void) X509_NAME_get_text_by_NID(X509_get_subject_name(SSL_get0_peer_certificate(tls)),
                                         NID_commonName, name, sizeof(name));
        return uuid_parse(name, &node) >= 0 && node_address(link, node.text);
}

void peer_serve(Link *link, int fd) {
        auto_cleanup(SSL_freep) SSL *tls = NULL;
        auto_json json_t *request = NULL;
        auto_reply IpcReply reply = {};
        Fault fault = {};

        tcp_set_options(fd);
        if (tls_start(link->tls, fd, NULL, after(DIAL_TIMEOUT), &tls, &fault) < 0 || !is_member(link, tls) ||
            message_receive(tls, after(MINUTE), &request) < 0)
                return;

        int r = open_service(link, request, &reply, &fault);
        if (r < 0)
                fault_ensure(&fault, r);

        json_t *answer =
                r < 0 ? json_pack("{si si ss}", "errno", -r, "kind", fault.kind, "message", fault.message)
                      : json_pack("{sO*}", "reply", reply.body);
        if (message_send(tls, answer, after(MINUTE)) >= 0 && r >= 0 && reply.n_fds == 1)
                relay_run_duplex(tls, reply.fds[0]);
}

typedef struct Call {
        SSL *tls;
        int fd;
        int plain; /* This end of the socket pair whose other end a caller of Dial gets. */
} Call;

static void call_free(Call *call) {
        SSL_free(call->tls);
        fd_close(&call->fd);
        fd_close(&call->plain);
        free(call);
}

DEFINE_CLEANUP(Call *, call_free)

static int dial_address(Link *link, const char *node, const Name *address, Call *call) {
        usec_t deadline = after(DIAL_TIMEOUT);

        fd_close(&call->fd);
        int r = call->fd = tcp_connect(address->text, LINK_PORT, deadline);
        if (r >= 0)
                r = tls_start(link->tls, call->fd, FORMAT("%s" NODE_NAME_SUFFIX, node), deadline, &call->tls,
                              &(Fault) {});
        return r == FAULTED ? -EKEYREJECTED : r;
}

/* A node that has a name may have come back at another address, and another node may have its old one. */
static int dial(Link *link, const char *node, const char *host, Call *call) {
        Endpoint endpoint = endpoint_parse(host, LINK_PORT);
        Name address;

        int r = resolver_find(link, &endpoint, &address);
        if (r < 0)
                return r;

        r = dial_address(link, node, &address, call);
        if (r < 0 && resolver_move_on(link, &endpoint, &address) &&
            resolver_find(link, &endpoint, &address) >= 0)
                r = dial_address(link, node, &address, call);
        return r;
}

static int send_request(Link *link, const json_t *parameters, Call *call, json_t **ret_answer, Fault *fault) {
        const char *node = field_text_or(parameters, "node", ""), *known = node_address(link, node);
        const char *address = FORMAT("%s", known ? known : "an unknown address");
        const json_t *request = field(parameters, "request");

        int r = known ? dial(link, node, address, call) : -EHOSTUNREACH;
        if (r >= 0)
                r = message_send(call->tls, json_incref((json_t *) request), after(DIAL_TIMEOUT));
        if (r >= 0)
                r = message_receive(
                        call->tls,
                        after(field_is(request, "service", "agent") ? 2 * AGENT_TIMEOUT : CALL_TIMEOUT),
                        ret_answer);
        if (r < 0) {
                fault_set(fault, FAULT_UNAVAILABLE, "the node at %s does not answer: %s", address,
                          strerror(-r));
                return -EHOSTDOWN;
        }
        if (!field(*ret_answer, "errno"))
                return 0;

        fault_set(fault, (FaultKind) CLAMP(field_int(*ret_answer, "kind"), FAULT_INVALID, FAULT_NOT_READY),
                  "%s", field_text_or(*ret_answer, "message", ""));
        return -(int) CLAMP(field_int(*ret_answer, "errno"), 1, 4095);
}

static Call *call_new(void) {
        Call *call = malloc(sizeof(Call));

        if (call)
                *call = (Call) { .fd = -EBADF, .plain = -EBADF };
        return call;
}

static void relay_stream(void *userdata) {
        auto_cleanup(call_freep) Call *call = userdata;

        relay_run_duplex(call->tls, call->plain);
}

int method_dial(void *link, const json_t *parameters, IpcReply *reply, Fault *fault) {
        auto_cleanup(call_freep) Call *call = call_new();
        auto_json json_t *answer = NULL;
        int ends[2];

        int r = call ? send_request(link, parameters, call, &answer, fault) : -ENOMEM;
        if (r < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
                return r < 0 ? r : negative_errno();

        call->plain = ends[0];
        r = ipc_reply_add_fd(reply, ends[1]);
        if (r >= 0)
                r = task_spawn(relay_stream, call, NULL);
        if (r >= 0)
                TAKE_PTR(call);
        return r;
}

int method_call(void *link, const json_t *parameters, IpcReply *reply, Fault *fault) {
        auto_cleanup(call_freep) Call *call = call_new();
        auto_json json_t *answer = NULL;

        int r = call ? send_request(link, parameters, call, &answer, fault) : -ENOMEM;
        reply->body = json_incref(field(answer, "reply"));
        return r;
}
