/* tls.h: the handshakes of a flow. They run in the flow's task. */
#pragma once

#include "gateway/tcp/flow.h"

#define TLS_PROBLEM_SIZE 160

/* Shakes hands with the server, and verifies that its certificate is for the flow's name. Returns 1 if it
 * chose HTTP/2, which is offered only if the guest offered it, and otherwise 0. */
int tls_connect(Flow *flow, bool offer_h2, bool offer_h1, char problem[TLS_PROBLEM_SIZE]);

/* Shakes hands with the sandbox's proxy and verifies it. All later traffic of the stream runs inside that
 * TLS. */
int tls_connect_to_proxy(Flow *flow, const Socks *proxy, char problem[TLS_PROBLEM_SIZE]);

/* Shakes hands with the guest, under a certificate for the flow's name or, if it has none, for its
 * address. */
int tls_accept(Flow *flow, bool use_h2);

/* Forgets the keys and the trust of the last config. They are loaded when they are next needed. */
void tls_reset(Gateway *gateway);

/* Like tls_reset(), but only for when there is no flow. It also drops OpenSSL's own tables, which are most of
 * an idle gateway's memory and take milliseconds to build again. */
void tls_unload(Gateway *gateway);
