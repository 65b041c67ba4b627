/* udp.c: relays the guest's datagrams, as a NAT would.
 *
 * Datagrams for port 53 go to the gateway's own resolver, whatever their address. For the others there is a
 * mapping: one connected socket for each pair of a guest's port and a destination. A datagram names no host,
 * so only an address rule or an open policy can allow it. Replies go back through a raw socket, since they
 * must seem to come from the address that the guest wrote to. */
#include "gateway/udp.h"

#include <arpa/inet.h>
#include <netinet/udp.h>

#include "gateway/audit.h"
#include "gateway/dns/resolver.h"
#include "gateway/dns/server.h"
#include "gateway/tcp/throttle.h"
#include "lib/agent/protocol.h"
#include "lib/egress/gateway.h"

#define DATAGRAM_MAX 65507
#define DATAGRAMS_PER_TURN 32
#define MAPPINGS_MAX 256
#define QUERIES_MAX 128
#define IDLE_TIMEOUT (2 * MINUTE)

typedef struct Path {
        uint16_t guest_port, port;
        Ip ip;
} Path;

typedef struct Mapping {
        LIST_ENTRY(Mapping) link;
        Gateway *gateway;
        Path path;
        sd_event_source *socket;
        usec_t used_at;
} Mapping;

typedef struct Query {
        Gateway *gateway;
        Path path;
        size_t size;
        char bytes[];
} Query;

static size_t n_queries;
static sd_event_source *expiry_timer;

/* Sends a datagram that seems to come from the address and the port that the guest wrote to. */
static void send_to_guest(Path path, const void *data, size_t size) {
        struct udphdr header = { .source = htons(path.port),
                                 .dest = htons(path.guest_port),
                                 .len = htons((uint16_t) (sizeof(header) + size)) };
        struct sockaddr_in guest = { .sin_family = AF_INET, .sin_addr.s_addr = inet_addr(GUEST_ADDRESS) };
        struct in_pktinfo source = { .ipi_spec_dst.s_addr = htonl(path.ip) };
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(source))] = {};
        struct msghdr message = {
                &guest,
                sizeof(guest),
                (struct iovec[]) { { &header, sizeof(header) }, { (void *) data, size } },
                2,
                control,
                sizeof(control),
                0,
        };
        struct cmsghdr *option = (struct cmsghdr *) control;

        *option = (struct cmsghdr) { .cmsg_len = CMSG_LEN(sizeof(source)),
                                     .cmsg_level = IPPROTO_IP,
                                     .cmsg_type = IP_PKTINFO };
        memcpy(CMSG_DATA(option), &source, sizeof(source));
        (void) sendmsg(GATEWAY_FD_RAW, &message, MSG_DONTWAIT);
}

static void answer_query(void *userdata) {
        auto_free Query *query = userdata;
        auto_buffer Buffer response = {};

        if (dns_answer(query->gateway, query->bytes, query->size, true, &response) >= 0)
                send_to_guest(query->path, buffer_data(&response), response.size);
        n_queries--;
}

static void take_query(Gateway *gateway, Path path, const char *data, size_t size) {
        Query *query = n_queries < QUERIES_MAX ? malloc(sizeof(Query) + size) : NULL;
        if (!query)
                return;

        *query = (Query) { gateway, path, size };
        memcpy(query->bytes, data, size);
        if (task_spawn(answer_query, query, NULL) < 0)
                free(query);
        else
                n_queries++;
}

static void mapping_free(Mapping *mapping) {
        mapping->gateway->counters.udp_active--;
        task_wake(mapping->gateway->control_task);
        LIST_REMOVE(mapping, link);
        sd_event_source_disable_unref(mapping->socket);
        free(mapping);
}

static bool may_pass(Gateway *gateway, size_t size) {
        if (throttle_allow(gateway, MAX(size, 1)) == 0)
                return false;

        throttle_charge(gateway, size);
        return true;
}

static int on_reply(sd_event_source *, int fd, uint32_t, void *userdata) {
        Mapping *mapping = userdata;
        char data[DATAGRAM_MAX];

        ssize_t size = recv(fd, data, sizeof(data), MSG_DONTWAIT);
        if (size >= 0 && may_pass(mapping->gateway, (size_t) size)) {
                mapping->used_at = monotonic();
                send_to_guest(mapping->path, data, (size_t) size);
        }
        return 0;
}

static int on_expiry(sd_event_source *, uint64_t, void *userdata) {
        Gateway *gateway = userdata;

        for (Mapping *next, *mapping = LIST_FIRST(&gateway->mappings); mapping; mapping = next) {
                next = LIST_NEXT(mapping, link);
                if (mapping->used_at + IDLE_TIMEOUT < monotonic())
                        mapping_free(mapping);
        }

        task_wake(gateway->control_task);
        if (!LIST_EMPTY(&gateway->mappings))
                timer_arm(&expiry_timer, IDLE_TIMEOUT / 8, on_expiry, gateway);
        return 0;
}

/* HTTP/3 would carry the requests that a rule denies, and the gateway cannot read it. */
static bool has_ruled_name(const Gateway *gateway, Target target) {
        if (!gateway->config->rules.denies_names || !gateway->resolver)
                return false;

        resolver_recall(gateway, &target);
        return rules_deny_requests_by_name(&gateway->config->rules, &target);
}

/* Returns whether the rules allow the destination, and logs that. A mapping that is open already is logged
 * only when it is cut. */
static bool judge(Gateway *gateway, Path path, bool is_open) {
        const Config *config = gateway->config;
        Target target = { .ip = path.ip, .port = path.port };
        Verdict verdict = gateway_judge(gateway, &target);

        if (verdict.allowed && verdict.needs_http)
                verdict_deny(&verdict, ONLY_FOR_HTTP);
        if (verdict.allowed && has_ruled_name(gateway, target))
                verdict = (Verdict) { .rule = RULE_FOR_NAME };
        if (verdict.allowed && config->proxy.port && !rules_open_privately(&config->rules, &target))
                verdict = (Verdict) { .rule = "the node's proxy, which carries no UDP" };
        if (verdict.allowed && config->socks.json)
                verdict = (Verdict) { .rule = "the sandbox's proxy, which carries no UDP" };
        if (!is_open || !verdict.allowed)
                audit(gateway, &(Record) { "udp", verdict.allowed ? ALLOWED : DENIED, verdict.rule, &target,
                                           .reason = is_open ? "cut by a change of policy" : NULL });
        return verdict.allowed;
}

static Mapping *mapping_for(Gateway *gateway, Path path) {
        struct sockaddr_in address = socket_address(path.ip, path.port);
        Mapping *mapping, *oldest = NULL;

        LIST_FOREACH(mapping, &gateway->mappings, link) {
                if (mapping->path.ip == path.ip && mapping->path.port == path.port &&
                    mapping->path.guest_port == path.guest_port)
                        return mapping;
                if (!oldest || mapping->used_at < oldest->used_at)
                        oldest = mapping;
        }
        if (!judge(gateway, path, false))
                return NULL;
        if (oldest && gateway->counters.udp_active >= MIN(MAPPINGS_MAX, gateway->config->max_connections))
                mapping_free(oldest);

        auto_fd int fd = gateway_socket(gateway, SOCK_DGRAM);
        auto_free Mapping *made = calloc(1, sizeof(Mapping));
        if (fd < 0 || !made || connect(fd, (const struct sockaddr *) &address, sizeof(address)) < 0 ||
            sd_event_add_io(task_event(), &made->socket, fd, EPOLLIN, on_reply, made) < 0)
                return NULL;

        (void) sd_event_source_set_io_fd_own(made->socket, true);
        TAKE_FD(fd);
        made->gateway = gateway;
        made->path = path;
        LIST_INSERT_HEAD(&gateway->mappings, made, link);
        gateway->counters.udp_active++;
        timer_arm(&expiry_timer, IDLE_TIMEOUT / 8, on_expiry, gateway);
        return TAKE_PTR(made);
}

static int on_datagram(sd_event_source *, int fd, uint32_t, void *userdata) {
        Gateway *gateway = userdata;
        char data[DATAGRAM_MAX];

        for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
                struct sockaddr_in guest = {}, wanted;
                _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(wanted))];
                struct msghdr message = { &guest, sizeof(guest), &(struct iovec) { data, sizeof(data) },
                                          1,      control,       sizeof(control),
                                          0 };

                ssize_t size = recvmsg(fd, &message, MSG_DONTWAIT);
                const struct cmsghdr *option = size < 0 ? NULL : CMSG_FIRSTHDR(&message);
                if (!option || option->cmsg_type != IP_ORIGDSTADDR)
                        break;

                memcpy(&wanted, CMSG_DATA(option), sizeof(wanted));
                Path path = { ntohs(guest.sin_port), ntohs(wanted.sin_port), ntohl(wanted.sin_addr.s_addr) };
                if (path.port == DNS_PORT) {
                        take_query(gateway, path, data, (size_t) size);
                        continue;
                }

                Mapping *mapping = mapping_for(gateway, path);
                if (mapping)
                        mapping->used_at = monotonic();
                if (mapping && may_pass(gateway, (size_t) size))
                        (void) send(sd_event_source_get_io_fd(mapping->socket), data, (size_t) size,
                                    MSG_DONTWAIT);
        }
        return 0;
}

int udp_start(Gateway *gateway) {
        return sd_event_add_io(task_event(), NULL, GATEWAY_FD_UDP, EPOLLIN, on_datagram, gateway);
}

void udp_review(Gateway *gateway, bool is_rerouted) {
        for (Mapping *next, *mapping = LIST_FIRST(&gateway->mappings); mapping; mapping = next) {
                next = LIST_NEXT(mapping, link);
                if (!judge(gateway, mapping->path, true) || is_rerouted)
                        mapping_free(mapping);
        }
}
