/* transport.h: TCP and TLS for tasks, and the one message each way that opens a connection between nodes. */
#pragma once

#include "lib/base/text.h"
#include "link/link.h"

int tcp_connect(const char *address, int port, usec_t deadline);

/* Sets keepalives, so that a peer that has vanished is noticed within seconds. */
void tcp_set_options(int fd);

/* Accepts connections, and runs serve() for each in a task of its own. The descriptor is closed when that
 * returns. */
int serve_connections(int fd, void (*serve)(Link *link, int fd), Link *link);

/* The context shows the certificate of that name in RACK_RUNTIME, or none for NULL. It requires one from
 * those CAs, or for NULL from the rack's. */
SSL_CTX *tls_context_new(const char *identity, X509_STORE *cas);

/* Does the handshake: with a name, as the client of a server that must have that name; with NULL, as the
 * server. A certificate that it does not accept gives FAULTED. */
int tls_start(SSL_CTX *context, int fd, const char *peer_name, usec_t deadline, SSL **ret, Fault *fault);

int tls_send(SSL *tls, const Buffer *bytes, usec_t deadline);
int tls_receive(SSL *tls, void *out, size_t size, usec_t deadline);

/* A message is four bytes of length and then JSON. message_send() consumes it. */
int message_send(SSL *tls, json_t *message, usec_t deadline);
int message_receive(SSL *tls, usec_t deadline, json_t **ret);
