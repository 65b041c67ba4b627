/* relay.c: the loop that relays between TLS and a plain socket, for space-ingress and space-link.
 *
 * Each direction has a small buffer, and a side is not read while its buffer is full. Most of the care goes
 * into the end: one side may stop sending while its answer is still on the way, and closing a socket with
 * unread bytes would reset it and destroy that answer. */
#include "lib/net/relay.h"

#include <openssl/err.h>
#include <sys/socket.h>

#include "lib/task/task.h"

#define BACKLOG (64 * KIB)
#define ROUNDS_A_TURN 16
/* How long the peer has to take the rest after the plain side has hung up. */
#define DRAIN_TIMEOUT (2 * MINUTE)
#define LINGER_TIMEOUT (5 * SEC) /* How long to discard what the peer still sends, before the close. */

typedef struct Side {
        sd_event_source *source;
        Task *task;
        uint32_t awaited;
        bool has_ended, hung_up, has_closed;
} Side;

typedef struct Relay {
        SSL *tls;
        int plain_fd;
        Side secure, plain;
        Buffer up, down;
        bool moved, is_broken;
        bool is_duplex, has_said_end;
} Relay;

static void relay_done(Relay *relay) {
        sd_event_source_disable_unref(relay->secure.source);
        sd_event_source_disable_unref(relay->plain.source);
        buffer_done(&relay->up);
        buffer_done(&relay->down);
}

uint32_t relay_tls_awaits(SSL *tls, int result) {
        int error = SSL_get_error(tls, result);

        /* The queue is the thread's, and what is left in it would be taken for another connection's error. */
        ERR_clear_error();
        return error == SSL_ERROR_WANT_READ ? EPOLLIN : error == SSL_ERROR_WANT_WRITE ? EPOLLOUT : 0;
}

void relay_configure(SSL_CTX *context) {
        SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
        SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                          SSL_MODE_RELEASE_BUFFERS);
        SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
}

int relay_await(SSL *tls, int result, usec_t deadline) {
        uint32_t events = relay_tls_awaits(tls, result);

        return events ? task_wait_fd(SSL_get_fd(tls), events, deadline) : -EPROTO;
}

int relay_handshake(SSL *tls, usec_t deadline) {
        for (int result; (result = SSL_do_handshake(tls)) != 1;) {
                int r = relay_await(tls, result, deadline);
                if (r < 0)
                        return r;
        }
        return 0;
}

static void carry_up(Relay *relay) {
        while (!relay->secure.has_ended && relay->up.size < BACKLOG) {
                char record[SSL3_RT_MAX_PLAIN_LENGTH];
                int count = SSL_read(relay->tls, record, sizeof(record));

                if (count <= 0) {
                        uint32_t events = relay_tls_awaits(relay->tls, count);
                        relay->secure.awaited |= events;
                        relay->secure.has_ended = events == 0;
                        break;
                }
                relay->is_broken |= buffer_append(&relay->up, record, (size_t) count) < 0;
                relay->moved = true;
        }

        size_t had = relay->up.size;
        if (buffer_send(&relay->up, relay->plain_fd) == -EAGAIN)
                relay->plain.awaited |= EPOLLOUT;
        else {
                /* Either all was sent, or the plain side reads no more. Its answer may still be on the
                 * way. */
                buffer_done(&relay->up);
                if (relay->secure.has_ended)
                        (void) shutdown(relay->plain_fd, SHUT_WR);
        }
        relay->moved |= relay->up.size < had;
}

static void carry_down(Relay *relay) {
        if (!relay->plain.has_ended && relay->down.size < BACKLOG) {
                ssize_t count = buffer_read(&relay->down, relay->plain_fd, BACKLOG);

                if (count == -EAGAIN)
                        relay->plain.awaited |= EPOLLIN;
                else
                        relay->moved = true;
                relay->plain.has_ended = count <= 0 && count != -EAGAIN;
        }

        while (relay->down.size > 0) {
                int count = SSL_write(relay->tls, buffer_data(&relay->down), (int) relay->down.size);
                if (count <= 0) {
                        uint32_t events = relay_tls_awaits(relay->tls, count);
                        relay->secure.awaited |= events;
                        relay->is_broken |= events == 0;
                        return;
                }
                buffer_consume(&relay->down, (size_t) count);
                relay->moved = true;
        }
        buffer_done(&relay->down);
}

static int on_event(sd_event_source *, int, uint32_t events, void *userdata) {
        Side *side = userdata;

        side->has_closed |= (events & EPOLLRDHUP) != 0;
        side->hung_up |= (events & (EPOLLHUP | EPOLLERR)) != 0;
        task_wake(side->task);
        return 0;
}

/* A hang-up is reported whatever is asked for, so after one the source is on only while it is needed. */
static void watch(Side *side) {
        sd_event_source_set_io_events(side->source, side->awaited);
        sd_event_source_set_enabled(side->source,
                                    side->awaited || !side->hung_up ? SD_EVENT_ON : SD_EVENT_OFF);
}

static void linger(Relay *relay) {
        int fd = SSL_get_fd(relay->tls);
        usec_t deadline = after(LINGER_TIMEOUT);

        sd_event_source_set_enabled(relay->secure.source, SD_EVENT_OFF);
        sd_event_source_set_enabled(relay->plain.source, SD_EVENT_OFF);
        (void) SSL_shutdown(relay->tls);
        ERR_clear_error();
        (void) shutdown(fd, SHUT_WR);
        while (!relay->secure.has_ended && task_read(fd, &relay->up, BACKLOG, deadline) >= 0)
                buffer_consume(&relay->up, relay->up.size);
}

/* Between two relays, TLS's close_notify says that one side has no more to send, and TCP's FIN that it is
 * gone. */
static bool has_finished(Relay *relay) {
        bool has_sent_all = relay->plain.has_ended && relay->down.size == 0;
        bool has_taken_all = relay->secure.has_ended && relay->up.size == 0;

        if (!relay->is_duplex)
                return has_sent_all;
        if (has_sent_all && !relay->has_said_end) {
                int result = SSL_shutdown(relay->tls);
                uint32_t events = result < 0 ? relay_tls_awaits(relay->tls, result) : 0;

                relay->secure.awaited |= events;
                relay->has_said_end = events == 0;
        }
        if (has_taken_all)
                relay->secure.awaited |= EPOLLRDHUP;
        return (relay->has_said_end && (relay->plain.hung_up || has_taken_all)) ||
               (has_taken_all && relay->secure.has_closed);
}

static void run(SSL *tls, int plain, bool is_duplex, void (*on_hangup)(void *userdata), void *userdata) {
        auto_cleanup(relay_done)
                Relay relay = { tls, plain, .is_duplex = is_duplex, .secure.task = task_current(),
                                .plain.task = task_current() };
        usec_t deadline = NEVER;

        if (sd_event_add_io(task_event(), &relay.secure.source, SSL_get_fd(tls), 0, on_event, &relay.secure) <
                    0 ||
            sd_event_add_io(task_event(), &relay.plain.source, plain, 0, on_event, &relay.plain) < 0)
                return;

        for (unsigned rounds = 1;; rounds++) {
                relay.secure.awaited = relay.plain.awaited = 0;
                relay.moved = false;
                carry_up(&relay);
                carry_down(&relay);
                if (relay.is_broken || relay.secure.hung_up)
                        return;

                bool is_finished = has_finished(&relay);
                if (on_hangup && (is_finished || relay.plain.hung_up))
                        TAKE_PTR(on_hangup)(userdata);
                if (is_finished)
                        break;
                if (relay.moved && rounds % ROUNDS_A_TURN != 0)
                        continue;

                /* The deadline begins only when the plain side has hung up. Before that, its own time limits
                 * apply. */
                if (relay.plain.hung_up && deadline == NEVER && !is_duplex)
                        deadline = after(DRAIN_TIMEOUT);
                if (relay.moved)
                        task_wake(task_current());
                watch(&relay.secure);
                watch(&relay.plain);
                if (task_park(deadline) < 0)
                        return;
        }
        linger(&relay);
}

void relay_run(SSL *tls, int plain) {
        run(tls, plain, false, NULL, NULL);
}

void relay_run_notifying(SSL *tls, int plain, void (*on_hangup)(void *userdata), void *userdata) {
        run(tls, plain, false, on_hangup, userdata);
}

void relay_run_duplex(SSL *tls, int plain) {
        run(tls, plain, true, NULL, NULL);
}
