/* gateway.c: the checks and the sockets that all of the gateway's ways out have in common. */
#include "gateway/gateway.h"

#include <sys/socket.h>

void gateway_init(Gateway *gateway) {
        *gateway = (Gateway) { .epoll = -EBADF };
        TAILQ_INIT(&gateway->flows);
        TAILQ_INIT(&gateway->ready);
}

Verdict gateway_judge(const Gateway *gateway, const Target *target) {
        return deny_own_address(target, rules_judge(&gateway->config->rules, target));
}

Verdict gateway_judge_proxy(const Gateway *gateway, const Target *proxy) {
        const Config *config = gateway->config;

        return deny_own_address(proxy, rules_judge_proxy(&config->rules, proxy, config->socks.server_name));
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
