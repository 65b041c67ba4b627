/* relay.h: carries bytes both ways between a TLS peer and a plain local socket, and reads none of them. Each
 * side is held back while the other is slow. */
#pragma once

#include <openssl/ssl.h>

#include "lib/base/clock.h"

/* Sets the modes that the relay depends on. */
void relay_configure(SSL_CTX *context);

/* All these are for a task, and need sockets that do not block. */
int relay_handshake(SSL *tls, usec_t deadline);

/* Returns when the plain side has ended and the peer has all that it sent, or when the peer is gone. */
void relay_run(SSL *tls, int plain);

/* The same, and calls back once when the plain side has hung up, after which only the peer is waited for. */
void relay_run_notifying(SSL *tls, int plain, void (*on_hangup)(void *userdata), void *userdata);

/* The same where the peer is a relay too. Either side may stop sending and still receive. */
void relay_run_duplex(SSL *tls, int plain);

/* Takes the result of an OpenSSL call that did not complete, and waits until the call is worth another
 * try. */
int relay_await(SSL *tls, int result, usec_t deadline);

/* The events that such a call waits for, or zero if it has failed for good. */
uint32_t relay_tls_awaits(SSL *tls, int result);
