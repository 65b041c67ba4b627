/* address.c: socket addresses, the addresses in a DNS response, and the test for the node's own. */
#include "lib/netpolicy/address.h"

#include <errno.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"

struct sockaddr_in socket_address(Ip ip, uint16_t port) {
        return (struct sockaddr_in) { .sin_family = AF_INET,
                                      .sin_port = htons(port),
                                      .sin_addr.s_addr = htonl(ip) };
}

/* Only an address of this machine can be bound. In case of doubt, the address counts as the machine's. */
static bool is_own_address(Ip ip) {
        struct sockaddr_in address = socket_address(ip, 0);
        auto_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

        return fd < 0 || bind(fd, (const struct sockaddr *) &address, sizeof(address)) >= 0 ||
               errno != EADDRNOTAVAIL;
}

Verdict deny_own_address(const Target *target, Verdict verdict) {
        return verdict.allowed && is_own_address(target->ip) ? (Verdict) { .rule = "the node's own address" }
                                                             : verdict;
}

size_t dns_response_addresses(const ares_dns_record_t *response, Ip *out, size_t max) {
        size_t count = 0;

        for (size_t i = 0; count < max && i < ares_dns_record_rr_cnt(response, ARES_SECTION_ANSWER); i++) {
                const ares_dns_rr_t *answer = ares_dns_record_rr_get_const(response, ARES_SECTION_ANSWER, i);
                if (ares_dns_rr_get_type(answer) == ARES_REC_TYPE_A)
                        out[count++] = ntohl(ares_dns_rr_get_addr(answer, ARES_RR_A_ADDR)->s_addr);
        }
        return count;
}
