/* relay.c: see relay.h. */
#include "ingress/relay.h"

#include <openssl/err.h>
#include <sys/socket.h>

#include "lib/task/task.h"

#define BACKLOG (64 * KIB)
#define ROUNDS_A_TURN 16
#define DRAIN_TIMEOUT (2 * MINUTE) /* For the client to take what a server that has ended left behind. */
#define LINGER_TIMEOUT (5 * SEC)   /* A close while the client still sends would destroy the answer. */

typedef struct Side {
        sd_event_source *source;
        Task *task;
        uint32_t awaited;
        bool has_ended, hung_up;
} Side;

typedef struct Relay {
        SSL *tls;
        int server_fd;
        Side client, server;
        Buffer up, down;
        bool moved, is_broken;
} Relay;

static void relay_done(Relay *relay) {
        sd_event_source_disable_unref(relay->client.source);
        sd_event_source_disable_unref(relay->server.source);
        buffer_done(&relay->up);
        buffer_done(&relay->down);
}

/* The events that OpenSSL waits for, or zero if the call has failed for good. */
static uint32_t tls_awaits(SSL *tls, int result) {
        int error = SSL_get_error(tls, result);

        /* The queue is the thread's, and what is left in it would be taken for another connection's error. */
        ERR_clear_error();
        return error == SSL_ERROR_WANT_READ ? EPOLLIN : error == SSL_ERROR_WANT_WRITE ? EPOLLOUT : 0;
}

int relay_handshake(SSL *client, usec_t deadline) {
        for (int result; (result = SSL_accept(client)) != 1;) {
                uint32_t events = tls_awaits(client, result);
                int r = events ? task_wait_fd(SSL_get_fd(client), events, deadline) : -EPROTO;
                if (r < 0)
                        return r;
        }
        return 0;
}

static void carry_up(Relay *relay) {
        while (!relay->client.has_ended && relay->up.size < BACKLOG) {
                char record[SSL3_RT_MAX_PLAIN_LENGTH];
                int count = SSL_read(relay->tls, record, sizeof(record));

                if (count <= 0) {
                        uint32_t events = tls_awaits(relay->tls, count);
                        relay->client.awaited |= events;
                        relay->client.has_ended = events == 0;
                        break;
                }
                relay->is_broken |= buffer_append(&relay->up, record, (size_t) count) < 0;
                relay->moved = true;
        }

        size_t had = relay->up.size;
        if (buffer_send(&relay->up, relay->server_fd) == -EAGAIN)
                relay->server.awaited |= EPOLLOUT;
        else {
                /* Sent, or the server reads no more; its answer may be on the way all the same. */
                buffer_done(&relay->up);
                if (relay->client.has_ended)
                        (void) shutdown(relay->server_fd, SHUT_WR);
        }
        relay->moved |= relay->up.size < had;
}

static void carry_down(Relay *relay) {
        if (!relay->server.has_ended && relay->down.size < BACKLOG) {
                ssize_t count = buffer_read(&relay->down, relay->server_fd, BACKLOG);

                if (count == -EAGAIN)
                        relay->server.awaited |= EPOLLIN;
                else
                        relay->moved = true;
                relay->server.has_ended = count <= 0 && count != -EAGAIN;
        }

        while (relay->down.size > 0) {
                int count = SSL_write(relay->tls, buffer_data(&relay->down), (int) relay->down.size);
                if (count <= 0) {
                        uint32_t events = tls_awaits(relay->tls, count);
                        relay->client.awaited |= events;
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

        sd_event_source_set_enabled(relay->client.source, SD_EVENT_OFF);
        sd_event_source_set_enabled(relay->server.source, SD_EVENT_OFF);
        (void) SSL_shutdown(relay->tls);
        ERR_clear_error();
        (void) shutdown(fd, SHUT_WR);
        while (!relay->client.has_ended && task_read(fd, &relay->up, BACKLOG, deadline) >= 0)
                buffer_consume(&relay->up, relay->up.size);
}

void relay_run(SSL *client, int server) {
        auto_cleanup(relay_done) Relay relay = { client, server, .client.task = task_current(),
                                                 .server.task = task_current() };
        usec_t deadline = NEVER;

        if (sd_event_add_io(task_event(), &relay.client.source, SSL_get_fd(client), 0, on_event,
                            &relay.client) < 0 ||
            sd_event_add_io(task_event(), &relay.server.source, server, 0, on_event, &relay.server) < 0)
                return;

        for (unsigned rounds = 1;; rounds++) {
                relay.client.awaited = relay.server.awaited = 0;
                relay.moved = false;
                carry_up(&relay);
                carry_down(&relay);
                if (relay.is_broken || relay.client.hung_up)
                        return;
                if (relay.server.has_ended && relay.down.size == 0)
                        break;
                if (relay.moved && rounds % ROUNDS_A_TURN != 0)
                        continue;

                /* Until then the server's own time limits hold. */
                if (relay.server.hung_up && deadline == NEVER)
                        deadline = after(DRAIN_TIMEOUT);
                if (relay.moved)
                        task_wake(task_current());
                watch(&relay.client);
                watch(&relay.server);
                if (task_park(deadline) < 0)
                        return;
        }
        linger(&relay);
}
