/* tls.h: the handshakes of a flow. They run in the flow's task. */
#pragma once

#include "gateway/tcp/flow.h"

#define TLS_TROUBLE_SIZE 160

/* Verifies that the server is the flow's name. Returns 1 if it chose HTTP/2, which is offered if the guest
 * did, or 0. */
int tls_connect(Flow *flow, bool offer_h2, bool offer_h1, char trouble[TLS_TROUBLE_SIZE]);

/* Verifies that the server is the sandbox's proxy, and makes that TLS the stream's hop. */
int tls_connect_to_proxy(Flow *flow, const Socks *proxy, char trouble[TLS_TROUBLE_SIZE]);

/* Answers the guest as the flow's name or, if it has none, as its address. */
int tls_accept(Flow *flow, bool use_h2);

/* Forgets the keys and the trust of the last config. They are loaded when they are next needed. */
void tls_reset(Gateway *gateway);

/* Only while there is no flow. Also drops OpenSSL's own tables, which are most of an idle gateway's memory,
 * and take milliseconds to build again. */
void tls_unload(Gateway *gateway);
