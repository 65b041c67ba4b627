/* stream.h: one end of a flow: a TCP socket, with or without TLS. Writes are queued and never block, so a
 * writer must stop while the stream is congested. */
#pragma once

#include <openssl/ssl.h>

#include "gateway/gateway.h"

#define STREAM_PIECE (16 * KIB)
#define STREAM_BACKLOG_MAX (128 * KIB)

typedef struct Stream {
        Flow *flow;
        int fd;
        SSL *tls;
        bool readable, writable, hung_up; /* As epoll last said. */
        bool at_eof;                      /* The socket has ended, with or without a close_notify. */
        bool ends, has_ended, is_broken;  /* The sending side is to end, has ended, or has failed. */
        Buffer plain, wire;               /* Still to be encrypted, and still to be sent. */

        /* TLS to a SOCKS proxy, if there is any. The fields above then treat it as the socket. */
        SSL *proxy_tls;
        Buffer proxy_wire;
} Stream;

/* Takes the socket. */
int stream_open(Stream *stream, int fd);
void stream_done(Stream *stream);

/* Takes the connection. Its handshake is still to be done. */
int stream_use_tls(Stream *stream, SSL *tls);

/* Declares the stream's TLS to be that of a proxy, so that another TLS connection can run inside it. */
void stream_make_proxy_tls(Stream *stream);

/* Each returns the count, 0 at the end, or -errno. A peek sees the bytes inside a proxy's TLS, but not inside
 * the stream's own. */
ssize_t stream_read(Stream *stream, void *out, size_t size);
ssize_t stream_peek(Stream *stream, void *out, size_t size);

int stream_write(Stream *stream, const void *data, size_t size);

static inline int stream_write_text(Stream *stream, const char *text) {
        return stream_write(stream, text, strlen(text));
}

static inline size_t stream_backlog(const Stream *stream) {
        return stream->plain.size + stream->wire.size + stream->proxy_wire.size;
}

static inline bool stream_is_congested(const Stream *stream) {
        return stream_backlog(stream) >= STREAM_BACKLOG_MAX;
}

/* Sends what the socket takes. If the peer has stopped reading, the rest is dropped and the stream is marked
 * as broken. It can still be read then, since a server may have said why it stopped. */
void stream_flush(Stream *stream);

/* Ends the sending side after what is queued. With announce, TLS sends its close_notify first. */
void stream_end(Stream *stream, bool announce);

/* Resets the connection at once, with whatever the kernel has not sent yet. */
void stream_abort(Stream *stream);

/* Frees the buffers that are empty. */
void stream_tidy(Stream *stream);
