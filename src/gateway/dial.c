/* dial.c: see dial.h. */
#include "gateway/dial.h"

#include <llhttp.h>
#include <netinet/tcp.h>

#include "gateway/resolver.h"
#include "lib/base/encoding.h"
#include "lib/base/text.h"

#define CONNECT_TIMEOUT (30 * SEC)
#define CONNECT_TIMEOUT_WITH_OTHERS (5 * SEC)
#define PROXY_ANSWER_MAX (8 * KIB)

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

/* Returns the status. It takes no byte beyond the head, since those are the server's. */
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

static int connect_through_proxy(Flow *flow, usec_t deadline, char trouble[128]) {
        const Proxy proxy = flow->gateway->config->proxy;
        IpText address = ip_format(flow->target.ip);
        bool by_name = flow->gateway->config->proxy_takes_names && flow->is_resolved;
        const char *target = FORMAT("%s:%u", by_name ? flow->target.name : address.text, flow->target.port);
        auto_buffer Buffer request = {};
        Ip ip;

        if (!ip_parse(proxy.host, &ip)) {
                auto_dns ares_dns_record_t *response =
                        resolver_query(flow->gateway, proxy.host, ARES_REC_TYPE_A);
                if (resolver_addresses(response, &ip, 1) == 0) {
                        text_format(trouble, 128, "the name of the node's proxy does not resolve");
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

        text_format(trouble, 128, "the node's proxy %s",
                    r < 0 ? FORMAT("failed: %s", strerror(-r)) : FORMAT("answered %d", r));
        return r < 0 ? r : -ECONNREFUSED;
}

static int connect_to_target(Flow *flow, usec_t deadline, char trouble[128]) {
        const Config *config = flow->gateway->config;

        if (config->proxy.port && !rules_open_privately(&config->rules, &flow->target))
                return connect_through_proxy(flow, deadline, trouble);

        int r = connect_to(flow, flow->target.ip, flow->target.port, deadline);
        text_format(trouble, 128, "%s",
                    r == -EADDRNOTAVAIL && flow->gateway->config->source
                            ? "the node does not have the organization's source address"
                            : strerror(-r));
        return r;
}

/* If the guest's choice is among the name's addresses, it comes first. */
static size_t look_up(Flow *flow, Ip addresses[ADDRESSES_MAX]) {
        auto_dns ares_dns_record_t *response =
                resolver_query(flow->gateway, flow->target.name, ARES_REC_TYPE_A);
        size_t count = resolver_addresses(response, addresses, ADDRESSES_MAX);

        for (size_t i = 1; i < count; i++)
                if (addresses[i] == flow->target.ip) {
                        addresses[i] = addresses[0];
                        addresses[0] = flow->target.ip;
                }
        return count;
}

static int try_addresses(Flow *flow, const Ip *addresses, size_t count, Refusal *refusal, Verdict *verdict) {
        char trouble[128] = "";
        Verdict last = *verdict;

        if (count == 0)
                text_set(trouble, "its name does not resolve");
        for (size_t i = 0; i < count && !flow->is_cut; i++) {
                flow->target.ip = addresses[i];
                last = flow_judge(flow);
                if (!last.allowed)
                        continue;

                *verdict = last;
                audit(flow->gateway,
                      &(Record) { flow_kind(flow), ALLOWED, last.rule, .target = &flow->target });
                if (connect_to_target(flow,
                                      after(i + 1 < count ? CONNECT_TIMEOUT_WITH_OTHERS : CONNECT_TIMEOUT),
                                      trouble) >= 0)
                        return 0;
                stream_done(&flow->server);
        }

        if (flow->is_cut)
                return -ECANCELED;
        if (!trouble[0])
                return deny(flow, last.rule,
                            flow->is_resolved ? "its name leads to an address that is closed" : NULL,
                            refusal);
        return refuse(flow, refusal, 502, (Record) { .rule = verdict->rule, .target = &flow->target },
                      "%s cannot be reached: %s", DESCRIBE(&flow->target), trouble);
}

int dial(Flow *flow, Carriage carriage, Refusal *refusal, Verdict *ret_verdict) {
        const Rules *rules = &flow->gateway->config->rules;
        Ip addresses[ADDRESSES_MAX] = { flow->target.ip };

        flow->carriage = carriage;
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
                flow->carriage = CARRY_NOTHING;
        *ret_verdict = verdict;
        return r;
}
