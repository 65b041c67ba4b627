/* flow.c: accepts flows, schedules their pumps, and closes or cuts them.
 *
 * All flows' sockets are in one edge-triggered epoll set, which sd-event sees as a single source. An event
 * puts its flow on the ready queue, and each ready flow gets a bounded turn, so that a fast one cannot starve
 * the rest. The end of a flow is passed on as it came: a clean close stays one, and a failure becomes a
 * reset, so the guest never mistakes half an answer for a whole one. */
#include "gateway/tcp/flow.h"

#include <linux/tcp.h>
#include <malloc.h>

#include "gateway/audit.h"
#include "gateway/http/exchange.h"
#include "gateway/tcp/greeting.h"
#include "gateway/tcp/tls.h"
#include "lib/base/text.h"
#include "lib/egress/gateway.h"

#define EVENTS_PER_TURN 64
#define PUMPS_PER_TURN 4
#define BATCH_TIME_MAX (2 * MSEC)
#define LINGER (2 * SEC)
#define DELIVERY_MAX MINUTE
#define DELIVERY_POLL (20 * MSEC)
#define TIDY_DELAY (2 * SEC)

static int (*serve_flow)(Flow *flow);

const char *flow_kind(const Flow *flow) {
        static const char *const kinds[] = { "tcp", "tcp", "tls", "http", "https" };

        return kinds[flow->mode];
}

Verdict flow_judge(Flow *flow) {
        Verdict verdict = gateway_judge(flow->gateway, &flow->target);

        flow->judges_requests = verdict.judges_requests;

        const char *lack = !verdict.allowed                               ? NULL
                           : verdict.by_name && !flow->is_resolved        ? "only at the name's own address"
                           : verdict.needs_http && flow->mode == FLOW_RAW ? ONLY_FOR_HTTP
                           : verdict.terminates && flow->mode == FLOW_TLS_PASSTHROUGH
                                   ? "only with TLS interception"
                                   : NULL;
        if (lack)
                verdict_deny(&verdict, lack);
        return verdict;
}

static void wake(Flow *flow) {
        flow->gateway->has_woken = true;
        task_wake(flow->task);
}

static void enqueue(Flow *flow) {
        if (!flow->pump)
                wake(flow);
        else if (!flow->is_ready) {
                flow->is_ready = true;
                TAILQ_INSERT_TAIL(&flow->gateway->ready, flow, ready_link);
        }
}

static void dequeue(Flow *flow) {
        if (flow->is_ready)
                TAILQ_REMOVE(&flow->gateway->ready, flow, ready_link);
        flow->is_ready = false;
}

void flow_schedule(Flow *flow) {
        enqueue(flow);
        (void) sd_event_source_set_enabled(flow->gateway->next_turn, SD_EVENT_ONESHOT);
}

static void stop_pump(Flow *flow, int result) {
        dequeue(flow);
        flow->pump = NULL;
        flow->result = result;
        wake(flow);
}

/* Sends what is queued. Returns true if that ended the congestion for which a pump had stopped. */
static bool flush(Stream *stream) {
        bool was_congested = stream_is_congested(stream);

        stream_flush(stream);
        return was_congested && !stream_is_congested(stream);
}

static void give_turn(Flow *flow) {
        flow->was_active = true;
        for (int i = 0; flow->pump && i < PUMPS_PER_TURN; i++) {
                int r = flow->pump(flow, flow->pump_userdata);
                bool has_room = flush(&flow->server);

                has_room |= flush(&flow->guest);
                if (r < 0 || r == PUMP_DONE || flow->guest.is_broken) {
                        stop_pump(flow, r == PUMP_DONE ? 0 : r < 0 ? r : -EPIPE);
                        return;
                }
                if (r == PUMP_IDLE && !has_room)
                        return;
        }
        enqueue(flow);
}

/* Memory that a burst took goes back to the node once the burst is over. */
static int on_tidy(sd_event_source *, uint64_t, void *userdata) {
        Gateway *gateway = userdata;
        Flow *flow;

        gateway->will_tidy = false;
        TAILQ_FOREACH(flow, &gateway->flows, link) {
                if (!flow->was_active) {
                        stream_tidy(&flow->guest);
                        stream_tidy(&flow->server);
                }
                gateway->will_tidy |= flow->was_active;
                flow->was_active = false;
        }

        task_wake(gateway->control_task);
        if (gateway->will_tidy) {
                timer_arm(&gateway->tidy_timer, TIDY_DELAY, on_tidy, gateway);
                return 0;
        }

        if (TAILQ_EMPTY(&gateway->flows))
                tls_unload(gateway);
        malloc_trim(0);
        return 0;
}

static void tidy_later(Gateway *gateway) {
        if (!gateway->will_tidy)
                timer_arm(&gateway->tidy_timer, TIDY_DELAY, on_tidy, gateway);
        gateway->will_tidy = true;
}

/* Returns false if nothing happened within the wait. */
static bool serve_batch(Gateway *gateway, int wait_msec) {
        struct epoll_event events[EVENTS_PER_TURN];

        int count = epoll_wait(gateway->epoll, events, EVENTS_PER_TURN,
                               TAILQ_EMPTY(&gateway->ready) ? wait_msec : 0);
        for (int i = 0; i < count; i++) {
                Stream *stream = events[i].data.ptr;

                stream->hung_up |= (events[i].events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
                stream->readable |= stream->hung_up || (events[i].events & EPOLLIN);
                stream->writable |= (events[i].events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) != 0;
                enqueue(stream->flow);
        }

        bool has_work = !TAILQ_EMPTY(&gateway->ready);
        for (int i = 0; i < EVENTS_PER_TURN && !TAILQ_EMPTY(&gateway->ready); i++) {
                Flow *flow = TAILQ_FIRST(&gateway->ready);

                dequeue(flow);
                give_turn(flow);
        }
        return has_work;
}

/* Serves batches of events. While only pumps have work it keeps going for a moment, because a round of
 * sd-event's loop costs as much as relaying a request. */
static int on_turn(sd_event_source *, void *userdata) {
        Gateway *gateway = userdata;
        usec_t deadline = after(BATCH_TIME_MAX);

        gateway->has_woken = false;
        for (int wait_msec = 0; serve_batch(gateway, wait_msec); wait_msec = 1)
                if (gateway->has_woken || !LIST_EMPTY(&gateway->waiting) || monotonic() >= deadline)
                        break;

        tidy_later(gateway);
        return TAILQ_EMPTY(&gateway->ready)
                       ? 0
                       : sd_event_source_set_enabled(gateway->next_turn, SD_EVENT_ONESHOT);
}

static int on_events(sd_event_source *source, int, uint32_t, void *gateway) {
        return on_turn(source, gateway);
}

int flow_wait(Flow *flow, usec_t deadline) {
        stream_flush(&flow->guest);
        stream_flush(&flow->server);

        int r = flow->is_cut ? 0 : task_park(deadline);
        return flow->is_cut ? -ECANCELED : r;
}

int flow_run(Flow *flow, Pump pump, void *userdata) {
        if (flow->is_cut)
                return -ECANCELED;

        flow->pump = pump;
        flow->pump_userdata = userdata;
        flow_schedule(flow);
        while (flow->pump)
                (void) task_park(NEVER);
        return flow->result;
}

/* Ends both sides cleanly, and discards what the guest still sends. Closing a socket with unread bytes would
 * reset it, and the guest could lose the end of its answer. */
static int finish(Flow *flow) {
        usec_t deadline = NEVER;
        int r = 0;

        stream_end(&flow->guest, true);
        stream_end(&flow->server, true);
        for (; r >= 0; r = flow_wait(flow, deadline)) {
                stream_flush(&flow->guest);
                stream_flush(&flow->server);
                if (!flow->guest.has_ended)
                        continue;
                if (deadline == NEVER)
                        deadline = after(flow->server.has_ended ? LINGER : MINUTE);

                ssize_t count = recv(flow->guest.fd, NULL, MIB, MSG_DONTWAIT | MSG_TRUNC);
                if (count > 0)
                        task_wake(flow->task);
                else if ((count == 0 || errno != EAGAIN) && flow->server.has_ended)
                        break;
        }
        return r == -ETIMEDOUT ? 0 : r;
}

static bool has_delivered(Stream *stream) {
        struct tcp_info state = {};

        stream_flush(stream);
        return stream->is_broken ||
               getsockopt(stream->fd, IPPROTO_TCP, TCP_INFO, &state, &(socklen_t) { sizeof(state) }) < 0 ||
               (stream_backlog(stream) == 0 && state.tcpi_unacked == 0 && state.tcpi_notsent_bytes == 0);
}

/* Resets both sides, but first lets the guest receive what is queued for it. A reset would drop that, and a
 * server may have sent a whole answer before its own reset. */
static void break_off(Flow *flow) {
        stream_abort(&flow->server);
        for (usec_t deadline = after(DELIVERY_MAX); !has_delivered(&flow->guest) && monotonic() < deadline;)
                (void) task_park(after(DELIVERY_POLL));
        stream_abort(&flow->guest);
}

static void run(void *userdata) {
        auto_free Flow *flow = userdata;
        Gateway *gateway = flow->gateway;

        if (serve_flow(flow) < 0 || finish(flow) < 0)
                break_off(flow);
        buffer_done(&flow->greeting);
        stream_done(&flow->guest);
        stream_done(&flow->server);
        TAILQ_REMOVE(&gateway->flows, flow, link);
        gateway->counters.tcp_active--;
        tidy_later(gateway);
}

static void refuse_excess(Gateway *gateway, Flow *flow) {
        audit(gateway, &(Record) { "tcp", DENIED, "limits.max_connections", .target = &flow->target });
        gateway->counters.tcp_denied++;
        stream_abort(&flow->guest);
}

static int on_connection(sd_event_source *, int listener, uint32_t, void *userdata) {
        Gateway *gateway = userdata;
        struct sockaddr_in wanted = {};

        auto_fd int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        auto_free Flow *flow = calloc(1, sizeof(Flow));
        if (fd < 0 || !flow ||
            getsockname(fd, (struct sockaddr *) &wanted, &(socklen_t) { sizeof(wanted) }) < 0)
                return 0;

        *flow = (Flow) {
                .gateway = gateway,
                .guest = { .flow = flow, .fd = fd },
                .server = { .flow = flow, .fd = -EBADF },
                .target = { .ip = ntohl(wanted.sin_addr.s_addr), .port = ntohs(wanted.sin_port) },
        };
        gateway->counters.tcp_total++;
        if (gateway->counters.tcp_active >= gateway->config->max_connections)
                refuse_excess(gateway, flow);
        else if (stream_open(&flow->guest, fd) >= 0 && task_spawn(run, flow, &flow->task) >= 0) {
                TAILQ_INSERT_TAIL(&gateway->flows, flow, link);
                gateway->counters.tcp_active++;
                TAKE_FD(fd);
                TAKE_PTR(flow);
        }
        return 0;
}

int flows_start(Gateway *gateway, int (*serve)(Flow *flow)) {
        serve_flow = serve;
        gateway->epoll = epoll_create1(EPOLL_CLOEXEC);

        int r = gateway->epoll < 0
                        ? negative_errno()
                        : sd_event_add_io(task_event(), NULL, gateway->epoll, EPOLLIN, on_events, gateway);
        if (r >= 0)
                r = sd_event_add_defer(task_event(), &gateway->next_turn, on_turn, gateway);
        return r < 0 ? r
                     : sd_event_add_io(task_event(), NULL, GATEWAY_FD_TCP, EPOLLIN, on_connection, gateway);
}

static void cut(Flow *flow) {
        stream_abort(&flow->guest);
        stream_abort(&flow->server);
        flow->is_cut = true;
        stop_pump(flow, -ECANCELED);
}

static void read_kept_greeting(Flow *flow) {
        Greeting greeting = greeting_parse(buffer_data(&flow->greeting), flow->greeting.size);

        if (greeting.kind == GREETING_TLS)
                flow->mode = FLOW_TLS_PASSTHROUGH;
        if (greeting.name[0] && !flow->is_resolved)
                text_set(flow->target.name, "%s", greeting.name);
}

void flows_review(Gateway *gateway, bool is_rerouted) {
        Flow *flow;

        tidy_later(gateway);
        TAILQ_FOREACH(flow, &gateway->flows, link) {
                if (flow->mode == FLOW_UNDECIDED || flow->is_cut)
                        continue;

                read_kept_greeting(flow);
                Verdict verdict = is_rerouted ? (Verdict) { .rule = "a new proxy or source address" }
                                              : flow_judge(flow);
                if (verdict.allowed && verdict.judges_requests)
                        verdict = exchanges_review(flow);
                if (verdict.allowed && flow->proxy.port)
                        verdict = gateway_judge_proxy(gateway, &flow->proxy);
                if (verdict.allowed) {
                        flow_schedule(flow);
                        continue;
                }
                audit(gateway, &(Record) { flow_kind(flow), DENIED, verdict.rule, &flow->target,
                                           .reason = "cut by a change of policy" });
                cut(flow);
        }
}

void flows_abort(Gateway *gateway) {
        Flow *flow;

        TAILQ_FOREACH(flow, &gateway->flows, link)
                cut(flow);
}
