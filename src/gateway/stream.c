/* stream.c: see stream.h. */
#include "gateway/stream.h"

#include <netinet/tcp.h>
#include <openssl/err.h>

#include "gateway/flow.h"
#include "gateway/throttle.h"

#define SMALL_WRITE (4 * KIB)

int stream_open(Stream *stream, int fd) {
        struct epoll_event watch = { EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, { .ptr = stream } };
        static const int on = 1;

        stream->fd = fd;
        (void) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
        return checked(epoll_ctl(stream->flow->gateway->epoll, EPOLL_CTL_ADD, fd, &watch));
}

void stream_done(Stream *stream) {
        SSL_free(stream->tls);
        fd_close(&stream->fd);
        buffer_done(&stream->plain);
        buffer_done(&stream->wire);
        *stream = (Stream) { .flow = stream->flow, .fd = -EBADF };
}

static ssize_t receive(Stream *stream, void *out, size_t size) {
        Gateway *gateway = stream->flow->gateway;

        size = stream->readable ? throttle_allow(gateway, size) : 0;
        if (size == 0)
                return -EAGAIN;

        ssize_t count = recv(stream->fd, out, size, MSG_DONTWAIT);
        if (count < 0) {
                stream->readable = errno != EAGAIN;
                return negative_errno();
        }

        /* A short read has emptied the socket, which saves the call that would say so. */
        stream->readable = (size_t) count == size || count == 0 || stream->hung_up;
        stream->at_eof = count == 0;
        throttle_charge(gateway, (size_t) count);
        return count;
}

static int on_tls_read(BIO *bio, char *out, size_t size, size_t *ret_count) {
        ssize_t count = receive(BIO_get_data(bio), out, size);

        BIO_clear_retry_flags(bio);
        if (count == -EAGAIN)
                BIO_set_retry_read(bio);
        *ret_count = (size_t) MAX(count, 0);
        return count > 0;
}

/* Records gather in the queue, so that one call sends many. */
static int on_tls_write(BIO *bio, const char *data, size_t size, size_t *ret_count) {
        *ret_count = size;
        return buffer_append(&((Stream *) BIO_get_data(bio))->wire, data, size) >= 0;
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

        /* TLS answers some messages by itself, and a peer that sends those need not read. */
        if (stream->wire.size > 8 * STREAM_BACKLOG_MAX)
                return -ENOBUFS;
        if (!stream->readable && !SSL_has_pending(stream->tls))
                return SSL_get_shutdown(stream->tls) & SSL_RECEIVED_SHUTDOWN ? 0 : -EAGAIN;
        if (SSL_read_ex(stream->tls, out, size, &count))
                return (ssize_t) count;

        int error = SSL_get_error(stream->tls, 0);
        if (error == SSL_ERROR_WANT_READ)
                return -EAGAIN;

        ERR_clear_error();
        return error == SSL_ERROR_ZERO_RETURN ? 0 : -ECONNRESET;
}

ssize_t stream_peek(Stream *stream, void *out, size_t size) {
        return checked(recv(stream->fd, out, size, MSG_PEEK | MSG_DONTWAIT));
}

static void encrypt_now(Stream *stream, const void *data, size_t size) {
        if (size > 0 && !stream->is_broken && !SSL_write_ex(stream->tls, data, size, &size)) {
                ERR_clear_error();
                stream->is_broken = true;
        }
}

static void encrypt_queued(Stream *stream) {
        encrypt_now(stream, buffer_data(&stream->plain), stream->plain.size);
        buffer_consume(&stream->plain, stream->plain.size);
}

int stream_write(Stream *stream, const void *data, size_t size) {
        if (!stream->tls)
                return buffer_append(&stream->wire, data, size);

        /* Copying is cheaper than a small record before each large one. */
        if (size < SMALL_WRITE || stream->plain.size > 0)
                return buffer_append(&stream->plain, data, size);

        encrypt_now(stream, data, size);
        return 0;
}

void stream_flush(Stream *stream) {
        encrypt_queued(stream);

        int r = stream->writable && !stream->is_broken ? buffer_send(&stream->wire, stream->fd) : 0;
        if (r == -EAGAIN)
                stream->writable = false;
        else if (r < 0)
                stream->is_broken = true;

        if (stream->is_broken)
                buffer_consume(&stream->wire, stream->wire.size);
        if (stream->ends && !stream->has_ended && stream->wire.size == 0) {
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
        if (stream->tls && SSL_is_init_finished(stream->tls) && !SSL_has_pending(stream->tls))
                (void) SSL_free_buffers(stream->tls);
}
