/* socks.h: the client's side of SOCKS5 (RFC 1928), with a user and a password (RFC 1929).
 *
 * Trusts: nothing that the proxy sends. */
#pragma once

#include "gateway/tcp/tls.h"

typedef enum SocksStep {
        SOCKS_METHOD,
        SOCKS_LOGIN,
        SOCKS_CONNECT,
} SocksStep;

#define SOCKS_REPLY_MAX 262

/* How many more bytes the reply to that step is sure to have: 0 once it is whole, or -EPROTO. Its second
 * byte is its result. */
ssize_t socks_reply_lacks(SocksStep step, const uint8_t *data, size_t size);

/* From the flow's task, once its server's stream is connected to the proxy. Asks for the flow's name if the
 * gateway allowed it by that, or else for its address. It takes no byte that is the server's. */
int socks_connect(Flow *flow, const Socks *proxy, usec_t deadline, char trouble[TLS_TROUBLE_SIZE]);
