/* stream.c: buffered, non-blocking reads and writes for one end of a flow.
 *
 * OpenSSL never touches the socket. It reads and writes through a BIO that is defined here, so that the
 * bandwidth limit counts every byte, many records leave in one system call, and one TLS connection can run
 * inside another. Outgoing bytes pass through up to three queues: plain, wire, and proxy_wire. */
#include "gateway/tcp/stream.h"

#include <netinet/tcp.h>
#include <openssl/err.h>

#include "gateway/tcp/flow.h"
#include "gateway/tcp/throttle.h"

#define SMALL_WRITE (4 * KIB)

/* OpenSSL answers some messages by itself, so a peer that sends those and never reads could fill the queue
 * without end. */
#define UNREAD_MAX (8 * STREAM_BACKLOG_MAX)

int stream_open(Stream *stream, int fd) {
        struct epoll_event watch = { EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, { .ptr = stream } };
        static const int on = 1;

        stream->fd = fd;
        (void) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
        return checked(epoll_ctl(stream->flow->gateway->epoll, EPOLL_CTL_ADD, fd, &watch));
}

void stream_done(Stream *stream) {
        SSL_free(stream->tls);
        SSL_free(stream->proxy_tls);
        fd_close(&stream->fd);
        buffer_done(&stream->plain);
        buffer_done(&stream->wire);
        buffer_done(&stream->proxy_wire);
        *stream = (Stream) { .flow = stream->flow, .fd = -EBADF };
}

static ssize_t receive_from_socket(Stream *stream, void *out, size_t size) {
        Gateway *gateway = stream->flow->gateway;

        size = stream->readable ? throttle_allow(gateway, size) : 0;
        if (size == 0)
                return -EAGAIN;

        ssize_t count = recv(stream->fd, out, size, MSG_DONTWAIT);
        if (count < 0) {
                stream->readable = errno != EAGAIN;
                return negative_errno();
        }

        /* A short read means that the socket is empty, which saves the call that would return EAGAIN. */
        stream->readable = (size_t) count == size || count == 0 || stream->hung_up;
        stream->at_eof = count == 0;
        throttle_charge(gateway, (size_t) count);
        return count;
}

/* Translates an SSL_read() that gave no bytes into 0 or -errno. */
static ssize_t explain(const SSL *tls) {
        int error = SSL_get_error(tls, 0);
        if (error == SSL_ERROR_WANT_READ)
                return -EAGAIN;

        ERR_clear_error();
        return error == SSL_ERROR_ZERO_RETURN ? 0 : -ECONNRESET;
}

static ssize_t receive(Stream *stream, void *out, size_t size) {
        size_t count;

        if (!stream->proxy_tls)
                return receive_from_socket(stream, out, size);
        if (stream->proxy_wire.size > UNREAD_MAX)
                return -ENOBUFS;

        /* The proxy's close_notify stands for the end of the server's socket. */
        ssize_t r = SSL_read_ex(stream->proxy_tls, out, size, &count) ? (ssize_t) count
                                                                      : explain(stream->proxy_tls);
        stream->at_eof = r == 0;
        return r;
}

static bool is_proxy_bio(const Stream *stream, const BIO *bio) {
        return stream->proxy_tls && SSL_get_rbio(stream->proxy_tls) == bio;
}

static int on_tls_read(BIO *bio, char *out, size_t size, size_t *ret_count) {
        Stream *stream = BIO_get_data(bio);
        ssize_t count = is_proxy_bio(stream, bio) ? receive_from_socket(stream, out, size)
                                                  : receive(stream, out, size);

        BIO_clear_retry_flags(bio);
        if (count == -EAGAIN)
                BIO_set_retry_read(bio);
        *ret_count = (size_t) MAX(count, 0);
        return count > 0;
}

/* Records gather in the queue, so that one call sends many. */
static int on_tls_write(BIO *bio, const char *data, size_t size, size_t *ret_count) {
        Stream *stream = BIO_get_data(bio);

        *ret_count = size;
        return buffer_append(is_proxy_bio(stream, bio) ? &stream->proxy_wire : &stream->wire, data, size) >=
               0;
}

static long on_tls_control(BIO *bio, int command, long, void *) {
        return command == BIO_CTRL_FLUSH ||
               (command == BIO_CTRL_EOF && ((Stream *) BIO_get_data(bio))->at_eof);
}

static BIO_METHOD *method_new(void) {
        BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream");

        if (method) {
                BIO_meth_set_read_ex(method, on_tls_read);
                BIO_meth_set_write_ex(method, on_tls_write);
                BIO_meth_set_ctrl(method, on_tls_control);
        }
        return method;
}

int stream_use_tls(Stream *stream, SSL *tls) {
        static BIO_METHOD *method;

        if (!method)
                method = method_new();

        stream->tls = tls;
        BIO *bio = tls && method ? BIO_new(method) : NULL;
        if (!bio)
                return -ENOMEM;

        BIO_set_data(bio, stream);
        BIO_set_init(bio, true);
        SSL_set_bio(tls, bio, bio);
        return 0;
}

ssize_t stream_read(Stream *stream, void *out, size_t size) {
        size_t count;

        if (!stream->tls)
                return receive(stream, out, size);

        if (stream->wire.size > UNREAD_MAX)
                return -ENOBUFS;
        if (!stream->readable && !stream->proxy_tls && !SSL_has_pending(stream->tls))
                return SSL_get_shutdown(stream->tls) & SSL_RECEIVED_SHUTDOWN ? 0 : -EAGAIN;
        return SSL_read_ex(stream->tls, out, size, &count) ? (ssize_t) count : explain(stream->tls);
}

ssize_t stream_peek(Stream *stream, void *out, size_t size) {
        size_t count;

        if (stream->proxy_tls)
                return SSL_peek_ex(stream->proxy_tls, out, size, &count) ? (ssize_t) count
                                                                         : explain(stream->proxy_tls);
        return checked(recv(stream->fd, out, size, MSG_PEEK | MSG_DONTWAIT));
}

static void encrypt_now(Stream *stream, SSL *tls, const void *data, size_t size) {
        if (size > 0 && !stream->is_broken && !SSL_write_ex(tls, data, size, &size)) {
                ERR_clear_error();
                stream->is_broken = true;
        }
}

static void encrypt_queued(Stream *stream) {
        encrypt_now(stream, stream->tls, buffer_data(&stream->plain), stream->plain.size);
        buffer_consume(&stream->plain, stream->plain.size);
}

void stream_make_proxy_tls(Stream *stream) {
        encrypt_queued(stream);
        stream->proxy_tls = TAKE_PTR(stream->tls);
        stream->proxy_wire = stream->wire;
        stream->wire = (Buffer) {};
}

int stream_write(Stream *stream, const void *data, size_t size) {
        if (!stream->tls)
                return buffer_append(&stream->wire, data, size);

        /* Small writes are gathered, since copying them is cheaper than a TLS record for each. */
        if (size < SMALL_WRITE || stream->plain.size > 0)
                return buffer_append(&stream->plain, data, size);

        encrypt_now(stream, stream->tls, data, size);
        return 0;
}

static void encrypt_for_proxy(Stream *stream) {
        encrypt_now(stream, stream->proxy_tls, buffer_data(&stream->wire), stream->wire.size);
        buffer_consume(&stream->wire, stream->wire.size);
        if (stream->ends && !(SSL_get_shutdown(stream->proxy_tls) & SSL_SENT_SHUTDOWN) &&
            SSL_shutdown(stream->proxy_tls) < 0)
                ERR_clear_error();
}

void stream_flush(Stream *stream) {
        Buffer *wire = stream->proxy_tls ? &stream->proxy_wire : &stream->wire;

        encrypt_queued(stream);
        if (stream->proxy_tls)
                encrypt_for_proxy(stream);

        int r = stream->writable && !stream->is_broken ? buffer_send(wire, stream->fd) : 0;
        if (r == -EAGAIN)
                stream->writable = false;
        else if (r < 0)
                stream->is_broken = true;

        if (stream->is_broken)
                buffer_consume(wire, wire->size);
        if (stream->ends && !stream->has_ended && wire->size == 0) {
                (void) shutdown(stream->fd, SHUT_WR);
                stream->has_ended = true;
        }
}

void stream_end(Stream *stream, bool announce) {
        if (stream->tls && announce && !stream->ends) {
                encrypt_queued(stream);
                if (SSL_shutdown(stream->tls) < 0)
                        ERR_clear_error();
        }
        stream->ends = true;
}

/* Connecting to AF_UNSPEC sends a reset and leaves the descriptor open. */
void stream_abort(Stream *stream) {
        static const struct sockaddr nowhere = { .sa_family = AF_UNSPEC };

        if (stream->fd >= 0 && connect(stream->fd, &nowhere, sizeof(nowhere)) < 0)
                (void) shutdown(stream->fd, SHUT_RDWR);
        stream->is_broken = true;
}

void stream_tidy(Stream *stream) {
        if (stream_backlog(stream) > 0)
                return;

        buffer_done(&stream->plain);
        buffer_done(&stream->wire);
        buffer_done(&stream->proxy_wire);
        if (stream->tls && SSL_is_init_finished(stream->tls) && !SSL_has_pending(stream->tls))
                (void) SSL_free_buffers(stream->tls);
}
