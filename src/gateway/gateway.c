/* gateway.c: see gateway.h. */
#include "gateway/gateway.h"

#include <sys/socket.h>

void gateway_init(Gateway *gateway) {
        *gateway = (Gateway) { .epoll = -EBADF };
        TAILQ_INIT(&gateway->flows);
        TAILQ_INIT(&gateway->ready);
}

struct sockaddr_in socket_address(Ip ip, uint16_t port) {
        return (struct sockaddr_in) { .sin_family = AF_INET,
                                      .sin_port = htons(port),
                                      .sin_addr.s_addr = htonl(ip) };
}

/* Only an address of this machine can be bound. In doubt, it is one. */
static bool is_own_address(Ip ip) {
        struct sockaddr_in address = socket_address(ip, 0);
        auto_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

        return fd < 0 || bind(fd, (const struct sockaddr *) &address, sizeof(address)) >= 0 ||
               errno != EADDRNOTAVAIL;
}

Verdict guard_the_node(const Target *target, Verdict verdict) {
        return verdict.allowed && is_own_address(target->ip) ? (Verdict) { .rule = "the node's own address" }
                                                             : verdict;
}

Verdict gateway_judge(const Gateway *gateway, const Target *target) {
        return guard_the_node(target, rules_judge(&gateway->config->rules, target));
}

Verdict gateway_judge_proxy(const Gateway *gateway, const Target *proxy) {
        const Config *config = gateway->config;

        return guard_the_node(proxy, rules_judge_proxy(&config->rules, proxy, config->socks.server_name));
}

int gateway_socket(const Gateway *gateway, int type) {
        struct sockaddr_in source = socket_address(gateway->config->source, 0);
        static const int on = 1;

        auto_fd int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (fd < 0 || (gateway->config->source &&
                       (setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof(on)) < 0 ||
                        bind(fd, (const struct sockaddr *) &source, sizeof(source)) < 0)))
                return negative_errno();
        return TAKE_FD(fd);
}

void timer_arm(sd_event_source **timer, usec_t span, sd_event_time_handler_t callback, void *userdata) {
        if (!*timer)
                (void) sd_event_add_time_relative(task_event(), timer, CLOCK_MONOTONIC, (uint64_t) span, MSEC,
                                                  callback, userdata);
        else if (sd_event_source_get_enabled(*timer, NULL) == 0 &&
                 sd_event_source_set_time_relative(*timer, (uint64_t) span) >= 0)
                (void) sd_event_source_set_enabled(*timer, SD_EVENT_ONESHOT);
}
