/* tunnel.c: copies each direction until it ends, and passes a half-close on. */
#include "api/proxy/tunnel.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define PIECE_SIZE (256 * KIB)
#define ROUNDS_A_TURN 16
#define FLUSH_TIMEOUT (10 * SEC)

typedef struct Direction {
        int from, to;
        Buffer *held;
        bool has_ended;
} Direction;

/* Returns 1 if it moved something. */
static int advance(Direction *direction) {
        Buffer *held = direction->held;
        size_t had = held->size;

        if (direction->has_ended)
                return 0;

        ssize_t count = had > 0 ? (ssize_t) had : buffer_read(held, direction->from, PIECE_SIZE);
        if (count == 0) {
                direction->has_ended = true;
                (void) shutdown(direction->to, SHUT_WR);
        }
        if (count <= 0) {
                buffer_done(held);
                return count == -EAGAIN ? 0 : (int) count;
        }

        int r = buffer_send(held, direction->to);
        return r < 0 && r != -EAGAIN ? r : held->size < (size_t) count;
}

static int on_ready(sd_event_source *, int, uint32_t, void *task) {
        task_wake(task);
        return 0;
}

static void watch(sd_event_source *source, const Direction *reading, const Direction *writing,
                  bool for_hangup) {
        uint32_t events = (!reading->has_ended && reading->held->size == 0 ? EPOLLIN : 0) |
                          (writing->held->size > 0 ? EPOLLOUT : 0);

        sd_event_source_set_io_events(source, events);
        sd_event_source_set_enabled(source, events || for_hangup ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

/* Whether the client is gone, and not just done sending. A write would show that, but a silent guest causes
 * none, and the tunnel would then keep its sandbox awake for ever. */
static bool has_hung_up(int client) {
        return poll(&(struct pollfd) { .fd = client }, 1, 0) > 0;
}

/* The socket closes with a reset, which would drop what the guest has not taken yet. */
static void await_delivery(int guest) {
        int unsent = 0;

        for (usec_t deadline = after(FLUSH_TIMEOUT);
             ioctl(guest, SIOCOUTQ, &unsent) >= 0 && unsent > 0 && monotonic() < deadline;)
                task_sleep(10 * MSEC);
}

void tunnel_run(const Forward *forward, Channel *channel, int client, Buffer *up, Buffer *down) {
        auto_cleanup(sd_event_source_disable_unrefp) sd_event_source *client_source = NULL,
                                                                     *guest_source = NULL;
        int guest = channel->call.link.fd;
        Direction inward = { client, guest, .held = up }, outward = { guest, client, .held = down };

        /* The server's first bytes may have arrived together with the agent's last frame. */
        while (channel->call.link.input.size > channel->call.link.consumed)
                if (channel_read(channel, down, PIECE_SIZE) < 0)
                        return;

        if (sd_event_add_io(task_event(), &client_source, client, 0, on_ready, task_current()) < 0 ||
            sd_event_add_io(task_event(), &guest_source, guest, 0, on_ready, task_current()) < 0)
                return;

        for (unsigned rounds = 1; !inward.has_ended || !outward.has_ended; rounds++) {
                int in = advance(&inward), out = advance(&outward);

                /* A guest that has answered and closed may still have its answer on the way. */
                if (out < 0 || (in < 0 && outward.has_ended))
                        return;
                if (in < 0) {
                        inward.has_ended = true;
                        buffer_done(up);
                }
                if (inward.has_ended && (outward.has_ended || has_hung_up(client)))
                        break;
                if ((in > 0 || out > 0) && rounds % ROUNDS_A_TURN != 0)
                        continue;

                bool has_changed = channel->watcher.signalled;
                watch(client_source, &inward, &outward, inward.has_ended);
                watch(guest_source, &outward, &inward, false);
                if (channel_wait(channel, 0, NEVER) < 0 ||
                    (has_changed && !forward->is_allowed(forward->userdata)) || http_is_cut(forward->http))
                        return;
        }
        await_delivery(guest);
}
