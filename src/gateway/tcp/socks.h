/* socks.h: the client's side of SOCKS5 (RFC 1928), with a user and a password (RFC 1929). */
#pragma once

#include "gateway/tcp/tls.h"

typedef enum SocksStep {
        SOCKS_METHOD,
        SOCKS_LOGIN,
        SOCKS_CONNECT,
} SocksStep;

#define SOCKS_REPLY_MAX 262

/* Returns how many more bytes the reply to that step is sure to have, 0 once it is whole, or -EPROTO. A
 * reply's second byte is its result. */
ssize_t socks_reply_lacks(SocksStep step, const uint8_t *data, size_t size);

/* Runs in the flow's task, once the server's stream is connected to the proxy. It asks for the flow's name if
 * that is what allowed the flow, and otherwise for its address. It reads no byte that is the server's. */
int socks_connect(Flow *flow, const Socks *proxy, usec_t deadline, char problem[TLS_PROBLEM_SIZE]);
