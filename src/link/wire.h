/* wire.h: TCP and TLS for tasks, and the one message each way that opens a connection between nodes. */
#pragma once

#include "lib/base/text.h"
#include "link/link.h"

/* The host's first address. */
int endpoint_resolve(const Endpoint *endpoint, Name *ret);

int wire_connect(const char *address, int port, usec_t deadline);

/* So that a peer that has vanished is noticed within seconds. */
void wire_tune(int fd);

/* Starts a task for each connection, which owns the descriptor. */
int wire_serve(int fd, void (*serve)(Link *link, int fd), Link *link);

/* It shows the certificate of that name in RACK_RUNTIME, and requires one from the rack's CA or from
 * more_cas.
 */
SSL_CTX *wire_context(const char *identity, const char *more_cas);

/* With a name, as the client of a server that must have it. Without, as the server. */
int wire_secure(SSL_CTX *context, int fd, const char *peer_name, usec_t deadline, SSL **ret);

/* Four bytes of length, and JSON. The sender consumes it. */
int wire_send(SSL *tls, json_t *message, usec_t deadline);
int wire_receive(SSL *tls, usec_t deadline, json_t **ret);
