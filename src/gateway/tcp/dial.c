/* dial.c: judges a flow's target, looks it up and connects to it.
 *
 * If a name is what allows the flow, the guest's address is not trusted. The gateway looks the name up
 * itself, and judges each address again before it connects, because a name may lead into a closed range. The
 * connection is direct, or goes through the node's HTTP proxy, or the sandbox's SOCKS proxy, or both. The
 * configuration can change during any wait, and then the flow may find itself cut. */
#include "gateway/tcp/dial.h"

#include <llhttp.h>
#include <netinet/tcp.h>

#include "gateway/dns/resolver.h"
#include "gateway/tcp/socks.h"
#include "lib/base/encoding.h"
#include "lib/base/text.h"

#define CONNECT_TIMEOUT (30 * SEC)
#define CONNECT_TIMEOUT_WITH_OTHERS (5 * SEC)
#define PROXY_ANSWER_MAX (8 * KIB)
#define PROBLEM_SIZE TLS_PROBLEM_SIZE

static const char *describe(const Target *target, char out[HOST_NAME_SIZE + 8]) {
        IpText address = ip_format(target->ip);
        return text_format(out, HOST_NAME_SIZE + 8, "%s:%u", target->name[0] ? target->name : address.text,
                           target->port);
}

#define DESCRIBE(target) describe((target), (char[HOST_NAME_SIZE + 8]){})

int deny(Flow *flow, const char *rule, const char *why, Refusal *refusal) {
        flow->gateway->counters.tcp_denied++;
        return refuse(flow, refusal, 403, (Record) { .rule = rule, .target = &flow->target },
                      "%s is not allowed%s%s", DESCRIBE(&flow->target), why ? ": " : "", why ? why : "");
}

static int connect_to(Flow *flow, Ip ip, uint16_t port, usec_t deadline) {
        static const int on = 1, idle_seconds = 120;
        struct sockaddr_in address = socket_address(ip, port);

        stream_done(&flow->server);
        auto_fd int fd = gateway_socket(flow->gateway, SOCK_STREAM);
        if (fd < 0)
                return fd;
        if (setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on)) < 0 ||
            setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle_seconds, sizeof(idle_seconds)) < 0 ||
            (connect(fd, (const struct sockaddr *) &address, sizeof(address)) < 0 && errno != EINPROGRESS))
                return negative_errno();

        int error = 0, r = stream_open(&flow->server, TAKE_FD(fd));
        while (r >= 0 && !flow->server.writable)
                r = flow_wait(flow, deadline);
        if (r >= 0)
                r = checked(getsockopt(flow->server.fd, SOL_SOCKET, SO_ERROR, &error,
                                       &(socklen_t) { sizeof(error) }));
        return r < 0 ? r : -error;
}

static int on_proxy_head(llhttp_t *) {
        return HPE_PAUSED;
}

/* Returns the status of the proxy's answer to CONNECT. It takes no byte beyond the head, since those are the
 * server's. */
static int read_proxy_answer(Flow *flow, usec_t deadline) {
        static const llhttp_settings_t callbacks = { .on_headers_complete = on_proxy_head };
        char text[PROXY_ANSWER_MAX];
        int r = 0;

        for (; r >= 0; r = flow_wait(flow, deadline)) {
                llhttp_t parser;

                ssize_t size = stream_peek(&flow->server, text, sizeof(text));
                if (size == -EAGAIN)
                        continue;
                if (size <= 0)
                        return size < 0 ? (int) size : -ECONNRESET;

                llhttp_init(&parser, HTTP_RESPONSE, &callbacks);
                llhttp_errno_t error = llhttp_execute(&parser, text, (size_t) size);
                if (error == HPE_PAUSED)
                        return recv(flow->server.fd, text, (size_t) (llhttp_get_error_pos(&parser) - text),
                                    0) < 0
                                       ? negative_errno()
                                       : parser.status_code;
                if (error != HPE_OK || size == sizeof(text) || flow->server.hung_up)
                        return -EPROTO;
        }
        return r;
}

static int connect_through_proxy(Flow *flow, const Target *peer, bool is_resolved, usec_t deadline,
                                 char problem[PROBLEM_SIZE]) {
        const Proxy proxy = flow->gateway->config->proxy;
        IpText address = ip_format(peer->ip);
        bool by_name = flow->gateway->config->proxy_takes_names && is_resolved;
        const char *target = FORMAT("%s:%u", by_name ? peer->name : address.text, peer->port);
        auto_buffer Buffer request = {};
        Ip ip;

        if (!ip_parse(proxy.host, &ip)) {
                auto_dns ares_dns_record_t *response =
                        resolver_query(flow->gateway, proxy.host, ARES_REC_TYPE_A);
                if (dns_response_addresses(response, &ip, 1) == 0) {
                        text_format(problem, PROBLEM_SIZE, "the name of the node's proxy does not resolve");
                        return -EHOSTUNREACH;
                }
        }

        int r = buffer_printf(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s", target, target,
                              proxy.login[0] ? "Proxy-Authorization: Basic " : "");
        if (r >= 0 && proxy.login[0])
                r = base64_encode(proxy.login, strlen(proxy.login), &request);
        if (r >= 0)
                r = buffer_append_text(&request, proxy.login[0] ? "\r\n\r\n" : "\r\n");
        if (r >= 0)
                r = flow->is_cut ? -ECANCELED : connect_to(flow, ip, proxy.port, deadline);
        if (r >= 0)
                r = stream_write(&flow->server, buffer_data(&request), request.size);
        if (r >= 0)
                r = read_proxy_answer(flow, deadline);
        if (r / 100 == 2)
                return 0;

        text_format(problem, PROBLEM_SIZE, "the node's proxy %s",
                    r < 0 ? FORMAT("failed: %s", strerror(-r)) : FORMAT("answered %d", r));
        return r < 0 ? r : -ECONNREFUSED;
}

/* The peer is the flow's target, or the sandbox's proxy. */
static int connect_to_peer(Flow *flow, const Target *peer, bool is_resolved, usec_t deadline,
                           char problem[PROBLEM_SIZE]) {
        const Config *config = flow->gateway->config;

        if (config->proxy.port && !rules_open_privately(&config->rules, peer))
                return connect_through_proxy(flow, peer, is_resolved, deadline, problem);

        int r = connect_to(flow, peer->ip, peer->port, deadline);
        text_format(problem, PROBLEM_SIZE, "%s",
                    r == -EADDRNOTAVAIL && flow->gateway->config->source
                            ? "the node does not have the organization's source address"
                            : strerror(-r));
        return r;
}

static int reach_socks(Flow *flow, const Socks *socks, usec_t deadline, char problem[PROBLEM_SIZE]) {
        Gateway *gateway = flow->gateway;
        Target proxy = { .port = socks->port };
        Ip addresses[ADDRESSES_MAX];
        size_t count = 1;

        if (!ip_parse(socks->host, addresses)) {
                Verdict lookup = rules_judge_proxy_lookup(&gateway->config->rules,
                                                          text_set(proxy.name, "%s", socks->host));
                auto_dns ares_dns_record_t *response =
                        lookup.allowed ? resolver_query(gateway, proxy.name, ARES_REC_TYPE_A) : NULL;

                count = dns_response_addresses(response, addresses, ADDRESSES_MAX);
                text_format(problem, PROBLEM_SIZE, "%s",
                            lookup.allowed ? "its name does not resolve"
                                           : FORMAT("it is closed by %s", lookup.rule));
        }

        for (size_t i = 0; i < count && !flow->is_cut; i++) {
                proxy.ip = addresses[i];

                Verdict verdict = gateway_judge_proxy(gateway, &proxy);
                if (!verdict.allowed) {
                        text_format(problem, PROBLEM_SIZE, "it is closed by %s", verdict.rule);
                        continue;
                }

                flow->proxy = proxy;
                if (connect_to_peer(flow, &proxy, proxy.name[0],
                                    i + 1 < count ? after(CONNECT_TIMEOUT_WITH_OTHERS) : deadline,
                                    problem) >= 0)
                        return 0;
        }
        return -EHOSTUNREACH;
}

static int connect_through_socks(Flow *flow, char problem[PROBLEM_SIZE]) {
        /* The reference keeps the proxy's settings alive if another configuration comes during a wait. */
        Config *config = config_ref(flow->gateway->config);
        usec_t deadline = after(CONNECT_TIMEOUT);
        char cause[PROBLEM_SIZE] = "";

        int r = reach_socks(flow, &config->socks, deadline, cause);
        if (r >= 0 && config->socks.server_name)
                r = tls_connect_to_proxy(flow, &config->socks, cause);
        if (r >= 0)
                r = socks_connect(flow, &config->socks, deadline, cause);
        text_format(problem, PROBLEM_SIZE, "the sandbox's proxy failed: %s", cause);
        config_unref(config);
        return r;
}

/* Returns the number of the name's addresses. If the guest's choice is among them, it comes first. */
static size_t look_up(Flow *flow, Ip addresses[ADDRESSES_MAX]) {
        auto_dns ares_dns_record_t *response =
                resolver_query(flow->gateway, flow->target.name, ARES_REC_TYPE_A);
        size_t count = dns_response_addresses(response, addresses, ADDRESSES_MAX);

        for (size_t i = 1; i < count; i++)
                if (addresses[i] == flow->target.ip) {
                        addresses[i] = addresses[0];
                        addresses[0] = flow->target.ip;
                }

        /* The sandbox's proxy looks the name up itself, and may know one that the node does not. */
        if (count == 0 && flow->gateway->config->socks.json)
                addresses[count++] = flow->target.ip;
        return count;
}

static int try_addresses(Flow *flow, const Ip *addresses, size_t count, Refusal *refusal, Verdict *verdict) {
        char problem[PROBLEM_SIZE] = "";
        Verdict last = *verdict;

        if (count == 0)
                text_set(problem, "its name does not resolve");
        for (size_t i = 0; i < count && !flow->is_cut; i++) {
                flow->target.ip = addresses[i];
                last = flow_judge(flow);
                if (!last.allowed)
                        continue;

                *verdict = last;
                audit(flow->gateway, &(Record) { flow_kind(flow), ALLOWED, last.rule, &flow->target,
                                                 .reason = last.judges_requests ? REASON_JUDGED : NULL });

                bool has_socks = flow->gateway->config->socks.json;
                usec_t deadline = after(i + 1 < count ? CONNECT_TIMEOUT_WITH_OTHERS : CONNECT_TIMEOUT);
                int r = has_socks
                                ? connect_through_socks(flow, problem)
                                : connect_to_peer(flow, &flow->target, flow->is_resolved, deadline, problem);
                if (r >= 0)
                        return 0;

                stream_done(&flow->server);
                if (has_socks)
                        break; /* The proxy was given the name, so another address changes nothing. */
        }

        if (flow->is_cut)
                return -ECANCELED;
        if (!problem[0])
                return deny(flow, last.rule,
                            flow->is_resolved ? "its name leads to an address that is closed" : NULL,
                            refusal);
        return refuse(flow, refusal, 502, (Record) { .rule = verdict->rule, .target = &flow->target },
                      "%s cannot be reached: %s", DESCRIBE(&flow->target), problem);
}

int dial(Flow *flow, FlowMode mode, Refusal *refusal, Verdict *ret_verdict) {
        const Rules *rules = &flow->gateway->config->rules;
        Ip addresses[ADDRESSES_MAX] = { flow->target.ip };

        flow->mode = mode;
        flow->is_resolved = rules_judge(rules, &flow->target).by_name;

        Verdict verdict = flow_judge(flow);
        if (verdict.allowed && flow->is_resolved) {
                Verdict lookup = rules_judge_lookup(rules, flow->target.name);
                verdict = lookup.allowed ? verdict : lookup;
        }

        int r = verdict.allowed
                        ? try_addresses(flow, addresses, flow->is_resolved ? look_up(flow, addresses) : 1,
                                        refusal, &verdict)
                        : deny(flow, verdict.rule, NULL, refusal);
        if (r < 0)
                flow->mode = FLOW_UNDECIDED;
        *ret_verdict = verdict;
        return r;
}
