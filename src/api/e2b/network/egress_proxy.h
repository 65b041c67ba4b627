/* egress_proxy.h: translates E2B's option egressProxy into a network policy's socks_proxy. */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

typedef struct ProxyAddress {
        char host[256];
        uint16_t port;
} ProxyAddress;

int e2b_proxy_address(const json_t *given, ProxyAddress *ret, Fault *fault);

/* ret_shown gets the option as a sandbox's details show it: with no password and no CAs. */
int e2b_proxy_translate(const json_t *given, const char *sealed_password, json_t **ret_proxy,
                        json_t **ret_shown, Fault *fault);
