/* keep_alive.h: uses a connection to a guest's server for one request after another.
 *
 * A server may close an idle connection just as a request goes out, and nothing then tells whether it has
 * acted on that request. So only a plain GET goes out on a kept connection, and it is sent again on a new one
 * if it gets no answer. Every other request has a connection of its own.
 *
 * Some servers take one connection at a time, and a kept one would shut all others out. So while a new
 * connection is left waiting for its answer, none is kept to that port. */
#pragma once

#include "api/proxy/proxy.h"

/* Zero-initialised, it does nothing. */
typedef struct KeepAlive {
        Channel *channel;
        bool is_wanted; /* The request leaves its connection open. */
        bool waits_for_handshake;
        Name use, name; /* For the pool of links. The name is empty until there is a connection. */
        usec_t slow_at; /* When a new connection that has no answer counts as left waiting. */
        Waiter slow_dial;
} KeepAlive;

/* Before the channel is opened. The host is the name that TLS would ask for. */
void keep_alive_prepare(KeepAlive *keep, Channel *channel, const Forward *forward, const char *host,
                        bool may_reuse);
/* After the channel has been opened. */
void keep_alive_begin(KeepAlive *keep);

/* In place of channel_wait() with no deadline. */
int keep_alive_wait(KeepAlive *keep, uint32_t events);
void keep_alive_note_answer(KeepAlive *keep);

/* Before the channel is done. is_clean says that the whole response has come, and nothing after it. */
void keep_alive_end(KeepAlive *keep, bool is_clean);
