/* address.h: the steps between a name and a socket that the gateway and space-webhooks have in common. */
#pragma once

#include <ares.h>
#include <netinet/in.h>

#include "lib/netpolicy/rules.h"

/* How many of a name's addresses are tried. */
#define ADDRESSES_MAX 8

struct sockaddr_in socket_address(Ip ip, uint16_t port);

/* Copies the IPv4 addresses out of a DNS response, which may be NULL, and returns their number. */
size_t dns_response_addresses(const ares_dns_record_t *response, Ip *out, size_t max);

/* Returns the verdict as it is, or a denial if the target is one of the node's own addresses. */
Verdict deny_own_address(const Target *target, Verdict verdict);
